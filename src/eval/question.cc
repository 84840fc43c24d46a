#include "eval/question.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/json_writer.h"
#include "base/parse_double.h"
#include "eval/answers.h"

namespace kogia {
namespace {

Row choices_field(const Row& row) { return row.any_of({"choices", "endings", "options"}); }

// An index from 0, one of the choices or of their labels, or a letter.
Size right_choice(const Row& row, const std::vector<std::string>& choices) {
  const Row field = row.any_of({"label", "gold", "answer", "answerKey"});
  const std::string given = field.written();
  std::vector<std::string> names = choices;
  if (const Row all = choices_field(row); all.value().is_object()) {
    names.clear();
    for (const Row& label : all["label"].items()) names.push_back(label.written());
  }
  const auto is_index = [&](double i) {
    return i >= 0 && i < static_cast<double>(choices.size()) && i == std::floor(i);
  };
  const std::optional<double> number = parse_double(given);
  double index = number.value_or(given.size() == 1 ? lower_ascii(given)[0] - 'a' : -1);
  if (const auto named = std::ranges::find(names, given); named != names.end() && field.is_text()) {
    const auto place = static_cast<double>(named - names.begin());
    if (!number || !is_index(index) || choices_field(row).value().is_object()) {
      index = place;
    } else if (index != place && !is_among(field.path(), {"label", "gold"})) {
      field.refuse("could be an index or a choice's text: give a letter, or an index in \"label\"");
    }
  }
  if (!is_index(index)) field.refuse("must be one of the choices, its letter, or its index from 0");
  return static_cast<Size>(index);
}

// As lm-eval has them: after a space, with the prompt's last white space moved into each.
void add_choices(const Row& row, const RowTokenizer& tokenizer, Question& question) {
  const Row field = choices_field(row);
  std::vector<std::string> choices;
  for (const Row& choice : (field.value().is_object() ? field["text"] : field).items()) {
    if (choices.emplace_back(choice.written()).empty()) choice.refuse("is empty");
  }
  if (choices.size() < 2) field.refuse("must have two or more");
  question.right = right_choice(row, choices);
  const std::string prompt = prompt_text(row);
  const std::size_t end = prompt.find_last_not_of(" \n") + 1;
  const std::vector<TokenId> shared = tokenizer.plain(std::string_view(prompt).substr(0, end));
  if (shared.empty()) prompt_field(row).refuse("is empty");
  for (const std::string& choice : choices) {
    const bool has_gap = end < prompt.size() || choice.starts_with(' ') || choice.starts_with('\n');
    Transcript& own = question.texts.emplace_back();
    own.ids = tokenizer.plain(prompt + (has_gap ? "" : " ") += choice);
    own.is_reply.resize(
        std::max<Size>(std::ranges::mismatch(shared, own.ids).in1 - shared.begin(), 1));
    own.is_reply.resize(own.ids.size(), 1);
    question.bytes.push_back(std::ssize(choice));
  }
}

}  // namespace

Question::Kind kind_of_question(const Row& row) {
  using enum Question::Kind;
  if (choices_field(row)) return choices;
  const bool asks = prompt_field(row) || is_conversation(row);
  if (asks && !row["completion"] && right_answer(row)) return answer;
  return is_conversation(row) || (asks && completion_field(row)) || !row["text"] ? replies : text;
}

Question read_question(const Row& row, const RowTokenizer& tokenizer) {
  Question question{kind_of_question(row)};
  if (question.kind == Question::Kind::choices) {
    add_choices(row, tokenizer, question);
  } else if (question.kind == Question::Kind::answer) {
    AnswerRule("answer").check(row);
    ChatPrompt prompt = tokenizer.prompt(row);
    question.texts.push_back({std::move(prompt.ids), {}});
    question.end_ids = std::move(prompt.end_ids);
    question.row = to_json(row.value());
  } else {
    question.texts = tokenizer.replies(row);
  }
  return question;
}

}  // namespace kogia
