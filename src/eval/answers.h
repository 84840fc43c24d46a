#pragma once

// Rules that judge a model's reply, as rewards and for `eval`. docs/finetuning.md states them.

#include <optional>

#include "text/tokenizer/pattern.h"
#include "train/data/rows.h"

namespace kogia {

// The row's right answer, without GSM8K's working. None if it has none.
std::optional<std::string> right_answer(const Row& row);

class AnswerRule {
 public:
  // answer, exact, number, format, or pattern=REGEX.
  explicit AnswerRule(std::string_view name);

  // Fails if the row lacks what the rule needs.
  void check(const Row& row) const;
  // `opens_thought` if the prompt has written the reply's <think>.
  [[nodiscard]] bool passes(std::string_view reply, const Row& row,
                            bool opens_thought = false) const;

 private:
  enum class Kind : std::uint8_t { answer, exact, number, format, pattern };

  Kind kind_ = Kind::pattern;
  std::optional<Pattern> pattern_;
};

}  // namespace kogia
