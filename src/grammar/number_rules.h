#pragma once

#include <limits>

#include "grammar/rule_set.h"

namespace kogia::grammar {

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
};

// Digits are limited, so that a number ends and a double holds it. Only a range with no bounds and
// with fractions admits an exponent.
Rule number_rule(RuleSet& rules, const NumberRange& range);

}  // namespace kogia::grammar
