#include "eval/answers.h"

#include <array>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/parse_double.h"

namespace kogia {
namespace {

constexpr std::string_view spaces = " \t\r\n";
constexpr std::string_view thought_start = "<think>";
constexpr std::string_view thought_end = "</think>";
constexpr auto nowhere = std::string_view::npos;

std::string_view after_last(std::string_view text, std::string_view mark) {
  const std::size_t at = text.rfind(mark);
  return at == nowhere ? text : text.substr(at + mark.size());
}

// What the last \boxed{} or <answer> holds, or what follows ####, or else all of it.
std::string_view final_answer(std::string_view text) {
  text = after_last(text, thought_end);
  if (text.find(thought_start) != nowhere) return {};  // it never finished thinking
  if (const std::string_view rest = after_last(text, "\\boxed{"); rest.size() < text.size()) {
    std::size_t end = 0;
    for (int depth = 1; end < rest.size(); ++end) {
      depth += rest[end] == '{' ? 1 : rest[end] == '}' ? -1 : 0;
      if (depth == 0) break;
    }
    text = rest.substr(0, end);
  }
  text = after_last(text, "<answer>");
  text = trimmed(after_last(text.substr(0, text.find("</answer>")), "####"), spaces);
  return text.substr(0, text.size() - (text.ends_with('.') ? 1 : 0));
}

struct Number {
  double value;
  bool is_all;  // of the text
};

// It may be a fraction, or have commas between its thousands. A dash after a digit is no sign.
std::optional<Number> last_number(std::string_view text) {
  static const Pattern number =
      Pattern::of_pcre2(R"((?:(?<![0-9])[-−]\$?)?(?:[0-9]+/[1-9][0-9]*|(?<![\w.])\.[0-9]+|)"
                        R"((?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)(?:\.[0-9]+)?))");
  Matcher matcher;
  std::optional<Matcher::Match> last;
  while (const auto match = matcher.find(number, text, last ? last->end : 0)) last = match;
  if (!last) return std::nullopt;
  const std::string_view found = text.substr(last->begin, last->end - last->begin);
  const bool is_negative = found.starts_with('-') || found.starts_with("−");
  std::string digits = '0' + std::string(found.substr(found.find_first_of("0123456789.")));
  std::erase(digits, ',');
  const std::size_t bar = digits.find('/');
  const std::optional<double> top = parse_double(digits.substr(0, bar));
  const std::optional<double> bottom = bar == nowhere ? 1 : parse_double(digits.substr(bar + 1));
  if (!top || !bottom) return std::nullopt;
  return Number{(is_negative ? -*top : *top) / *bottom, found.size() == text.size()};
}

bool has_thought_and_answer(std::string_view reply, bool opens_thought) {
  reply = trimmed(reply, spaces);
  if (!opens_thought && !reply.starts_with(thought_start)) return false;
  reply.remove_prefix(opens_thought ? 0 : thought_start.size());
  const std::size_t end = reply.find(thought_end);
  return end != nowhere && end == reply.rfind(thought_end) &&
         reply.find(thought_start) == nowhere && !trimmed(reply.substr(0, end), spaces).empty() &&
         !reply.ends_with(thought_end);
}

}  // namespace

std::optional<std::string> right_answer(const Row& row) {
  const Row field = row.any_of({"answer", "solution"});
  if (!field) return std::nullopt;
  return std::string(final_answer(field.written()));
}

AnswerRule::AnswerRule(std::string_view name) {
  constexpr std::array<std::string_view, 4> words = {"answer", "exact", "number", "format"};
  constexpr std::string_view of_pattern = "pattern=";
  if (const auto* word = std::ranges::find(words, name); word != words.end()) {
    kind_ = static_cast<Kind>(word - words.begin());
  } else if (name.starts_with(of_pattern)) {
    try {
      pattern_ = Pattern::of_pcre2(name.substr(of_pattern.size()));
    } catch (const Error& error) {
      fail("the reward {:.100}: {}", name, error.what());
    }
  } else {
    fail("there is no reward \"{:.100}\": give answer, exact, number, format or pattern=REGEX",
         name);
  }
}

void AnswerRule::check(const Row& row) const {
  if (kind_ == Kind::format || kind_ == Kind::pattern) return;
  const std::optional<std::string> right = right_answer(row);
  if (!right || right->empty())
    row.refuse(R"(needs an "answer" to check replies with; --column names another column)");
  if (kind_ == Kind::number && !last_number(*right)) row["answer"].refuse("holds no number");
}

bool AnswerRule::passes(std::string_view reply, const Row& row, bool opens_thought) const {
  if (pattern_) return Matcher().find(*pattern_, reply, 0).has_value();
  if (kind_ == Kind::format) return has_thought_and_answer(reply, opens_thought);
  if (opens_thought && reply.find(thought_end) == nowhere) return false;
  const std::string right = right_answer(row).value_or("");
  const std::optional<Number> wanted = last_number(right);
  if (kind_ == Kind::exact || !wanted || (kind_ == Kind::answer && !wanted->is_all))
    return final_answer(reply) == right;
  const std::optional<Number> given = last_number(final_answer(reply));
  return given && given->value == wanted->value;
}

}  // namespace kogia
