#include "kogia/evaluate.h"

#include <numbers>

#include "base/fail.h"
#include "eval/answers.h"
#include "eval/estimate.h"
#include "eval/question.h"
#include "io/config/config_file.h"
#include "io/gguf/gguf_paths.h"
#include "io/open_model.h"
#include "kogia/train.h"
#include "train/data/documents.h"
#include "train/data/plain_template.h"

namespace kogia {
namespace {

using Kind = Question::Kind;
using Ask = std::function<void(Question)>;

struct EnoughDocuments {};

// Neighbouring tokens' losses go together, so a text's unit for the standard error is this many.
constexpr Size unit_tokens = 256;

DataFiles files_to_score(const EvaluateOptions& options) {
  std::vector<std::filesystem::path> paths;
  for (const std::filesystem::path& path : options.data) {
    const DataFiles all = list_data_files({&path, 1}, {.sets_splits_apart = true});
    const auto& split = all.test_splits.empty() ? all.validation_splits : all.test_splits;
    if (split.empty()) {
      paths.push_back(path);
      continue;
    }
    options.notice(fmt::format("scoring the split in {}", split[0].string()));
    paths.insert(paths.end(), split.begin(), split.end());
  }
  return list_data_files(paths);
}

std::optional<ChatFormat> format_to_ask_in(const std::filesystem::path& model,
                                           const Tokenizer& tokenizer,
                                           const std::filesystem::path& given) {
  if (given != plain_template_name) return find_chat_format(model, tokenizer, given);
  return format_of_template(model, tokenizer, plain_template(tokenizer));
}

class Scores {
 public:
  explicit Scores(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  void add(const Question& question, std::span<const Generation> replies) {
    if (question.kind == Kind::answer) {
      const RowJson row = RowJson::parse(question.row);
      accuracy_.add(AnswerRule("answer").passes(reply_text(replies[0], tokenizer_),
                                                {row, question.row},
                                                opens_thought(question.texts[0].ids, tokenizer_))
                        ? 1
                        : 0);
      tokens_ += std::ssize(replies[0].ids);
    } else if (question.kind == Kind::choices) {
      std::vector<double> losses;
      std::vector<double> normalized;
      for (std::size_t i = 0; i < replies.size(); ++i) {
        const Unit own =
            measure(question.texts[i], replies[i], {1, std::ssize(question.texts[i].ids)});
        if (std::cmp_equal(i, question.right)) count(own);
        losses.push_back(own.nats);
        normalized.push_back(own.nats / static_cast<double>(question.bytes[i]));
      }
      accuracy_.add(std::ranges::min_element(losses) - losses.begin() == question.right ? 1 : 0);
      normalized_.add(
          std::ranges::min_element(normalized) - normalized.begin() == question.right ? 1 : 0);
    } else {
      for (std::size_t i = 0; i < replies.size(); ++i) {
        const Size length = std::ssize(question.texts[i].ids);
        const Size each = question.kind == Kind::text ? unit_tokens : length;
        for (Size first = 1; first < length; first += each)
          count(measure(question.texts[i], replies[i], {first, std::min(length, first + each)}));
      }
    }
  }

  [[nodiscard]] Evaluation result(Size rows) const {
    Evaluation all{
        rows, tokens_, loss_.result(), bits_.result(), accuracy_.result(), normalized_.result()};
    if (all.perplexity) {
      all.perplexity->value = std::exp(all.perplexity->value);
      all.perplexity->standard_error *= all.perplexity->value;
    }
    return all;
  }

 private:
  struct Unit {
    double nats = 0;
    Size tokens = 0;
    Size bytes = 0;
  };

  [[nodiscard]] Unit measure(const Transcript& text, const Generation& scored,
                             Interval some) const {
    Unit unit;
    for (Size i = some.begin; i < some.end; ++i) {
      if (text.is_reply[i] == 0) continue;
      unit.nats -= scored.prompt_scores[i - 1].logprob;
      ++unit.tokens;
      if (!tokenizer_.is_special(text.ids[i]))
        unit.bytes += std::ssize(tokenizer_.bytes(text.ids[i]));
    }
    return unit;
  }

  void count(const Unit& unit) {
    if (unit.tokens == 0) return;
    tokens_ += unit.tokens;
    loss_.add(unit.nats, static_cast<double>(unit.tokens));
    bits_.add(unit.nats / std::numbers::ln2, static_cast<double>(unit.bytes));
  }

  const Tokenizer& tokenizer_;
  Size tokens_ = 0;
  RatioEstimate loss_, bits_, accuracy_, normalized_;
};

}  // namespace

// They are read again for each run, so their number does not bear on the memory.
class Evaluator::Questions {
 public:
  Questions(const std::filesystem::path& model, EvaluateOptions given)
      : options(std::move(given)), tokenizer(model), files_(files_to_score(options)) {
    check_columns(options.columns);
    context_ = (find_gguf(model) ? open_model(model, Need::shapes).config
                                 : read_config(model / "config.json"))
                   .context;
    const Size least = 2 + std::ssize(tokenizer.prompt_prefix());
    const bool has_window = options.window != 0;
    if (!has_window) options.window = std::min<Size>(context_, 8192);
    if (options.window < least || options.window > context_)
      fail("the window is {} tokens, but must be from {} to {}", options.window, least, context_);
    if (options.max_tokens < 1 || options.limit.value_or(1) < 1)
      fail("max_tokens and limit must be at least 1");
    if (files_.files[0].kind != DataFile::Kind::text && !options.columns.contains("text")) {
      for_rows_in(files_, options.columns, {}, ignore_progress, [&](const Row& row) {
        kind_ = kind_of_question(row);
        return false;
      });
    }
    if (kind_ == Kind::answer) eos_ids = generation_defaults(model, &tokenizer).eos_ids;
    const bool chats = kind_ == Kind::answer || kind_ == Kind::replies;
    if (has_window && kind_ != Kind::text)
      fail("a window is for text, and these rows are questions");
    if (!chats && !options.chat_template.empty())
      fail("text and choices are scored without a chat template");
    row_tokenizer_.emplace(
        tokenizer, chats ? format_to_ask_in(model, tokenizer, options.chat_template) : std::nullopt,
        options.chat);
  }

  // Gives the number of rows or documents.
  Size read(const Ask& ask, std::string_view task, const ProgressCallback& progress) const {
    Size rows = 0;
    if (kind_ == Kind::text) return read_texts(ask, task, progress);
    for_rows_in(files_, options.columns, task, progress, [&](const Row& row) {
      if (kind_of_question(row) != kind_)
        row.refuse("lacks columns that the first row has, or has others");
      Question question = read_question(row, *row_tokenizer_);
      for (const Transcript& text : question.texts) {
        if (std::ssize(text.ids) < context_) continue;
        row.refuse(
            fmt::format("has {} tokens, and the model's context is {}", text.ids.size(), context_));
      }
      ask(std::move(question));
      return ++rows != options.limit;
    });
    return rows;
  }

  EvaluateOptions options;
  Tokenizer tokenizer;
  std::vector<TokenId> eos_ids;
  Size prompt_tokens = 0;

 private:
  // A window starts as a document does, and then with the last token of the window before.
  Size read_texts(const Ask& ask, std::string_view task, const ProgressCallback& progress) const {
    Size documents = 0;
    Transcript window;
    const auto start = [&](std::span<const TokenId> last) {
      window.ids = row_tokenizer_->plain("");
      window.ids.insert(window.ids.end(), last.begin(), last.end());
      window.is_reply.assign(window.ids.size(), 0);
    };
    const auto finish = [&] {
      if (window.ids.size() > 1 && window.is_reply.back() != 0) ask({Kind::text, {window}});
    };
    const auto add = [&](const DocumentPart& part) {
      if (part.first) start({});
      for (const TokenId id : tokenizer.encode_plain(part.text)) {
        window.ids.push_back(id);
        window.is_reply.push_back(1);
        if (std::ssize(window.ids) < options.window) continue;
        finish();
        start({&id, 1});
      }
      if (!part.last) return;
      finish();
      if (++documents == options.limit) throw EnoughDocuments();
    };
    try {
      documents_in(files_, options.columns).read(add, task, progress);
    } catch (const EnoughDocuments&) {
    }
    return documents;
  }

  DataFiles files_;
  Size context_ = 0;
  Kind kind_ = Kind::text;
  std::optional<RowTokenizer> row_tokenizer_;
};

Evaluator::Evaluator(const std::filesystem::path& model, EvaluateOptions options,
                     const ProgressCallback& progress) {
  const auto questions = std::make_shared<Questions>(model, std::move(options));
  questions->read(
      [&](const Question& question) {
        for (const Transcript& text : question.texts)
          questions->prompt_tokens += std::ssize(text.ids);
      },
      "reading", progress);
  if (questions->prompt_tokens == 0) fail("the data has no token to score");
  questions_ = questions;
}

Evaluation Evaluator::run(const Model& model, const ProgressCallback& progress) const {
  constexpr std::size_t most_requests = 256;
  constexpr Size most_tokens = 1 << 16;
  const Questions& all = *questions_;
  Scores scores(all.tokenizer);
  std::vector<Question> waiting;
  std::vector<Prompted> requests;
  Size tokens = 0;  // of those
  Size done = 0;
  const auto answer_waiting = [&] {
    const std::vector<Generation> replies = generate_all(model, requests, [&](Size count) {
      const Size share = tokens * count / std::max<Size>(std::ssize(requests), 1);
      progress({"evaluating", Progress::Unit::tokens, done + share, all.prompt_tokens});
    });
    for (std::span rest(replies); const Question& question : waiting) {
      scores.add(question, rest.first(question.texts.size()));
      rest = rest.subspan(question.texts.size());
    }
    done += std::exchange(tokens, 0);
    waiting.clear();
    requests.clear();
  };
  const auto ask = [&](Question question) {
    GenerateOptions options;
    options.score_prompt = question.kind != Kind::answer;
    options.max_tokens = options.score_prompt ? 0 : all.options.max_tokens;
    if (options.score_prompt) options.logprobs = 0;
    options.eos_ids = all.eos_ids;
    options.eos_ids.insert(options.eos_ids.end(), question.end_ids.begin(), question.end_ids.end());
    for (const Transcript& text : question.texts) {
      requests.push_back({text.ids, options});
      tokens += std::ssize(text.ids);
    }
    waiting.push_back(std::move(question));
    if (requests.size() >= most_requests || tokens >= most_tokens) answer_waiting();
  };
  const Size rows = all.read(ask, {}, ignore_progress);
  answer_waiting();
  return scores.result(rows);
}

}  // namespace kogia
