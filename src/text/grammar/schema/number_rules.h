#pragma once

#include <limits>
#include <optional>
#include <string>
#include <tuple>

#include "text/grammar/rule_set.h"

namespace kogia::grammar {

// The magnitude of a JSON number: `digits`, with no zero at either end, times ten to the
// `exponent`.
struct Decimal {
  explicit Decimal(std::string_view number);

  // `step` is not zero, and has at most `most_step_digits`.
  [[nodiscard]] bool is_multiple_of(const Decimal& step) const;
  bool operator<(const Decimal& other) const {
    return std::tie(digits, exponent) < std::tie(other.digits, other.exponent);
  }

  std::string digits;
  int exponent = 0;
};

constexpr std::size_t most_step_digits = 9;

struct NumberRange {
  struct Bound {
    long double value = 0;  // holds any 64-bit integer, where the type is wider than double
    bool exclusive = false;
  };

  void raise_low(Bound bound);
  void lower_high(Bound bound);
  [[nodiscard]] bool contains(long double value) const;

  Bound low{-std::numeric_limits<long double>::infinity()};
  Bound high{std::numeric_limits<long double>::infinity()};
  bool integer = false;
  std::optional<Decimal> step{};  // of which the numbers are multiples
};

// Digits are limited, so that a number ends and a double holds it. Only a range with fractions, and
// no bounds or step, admits an exponent. An Error if the step needs too many rules.
Rule number_rule(RuleSet& rules, const NumberRange& range);

}  // namespace kogia::grammar
