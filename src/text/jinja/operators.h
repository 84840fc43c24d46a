#pragma once

#include "text/jinja/value.h"

namespace kogia::jinja {

enum class Operator : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  concatenate,
  equal,
  unequal,
  less,
  at_most,
  greater,
  at_least,
  in,
  not_in,
};

Value operate(Operator op, const Value& left, const Value& right);
// Python's unary minus, or plus.
Value with_sign(const Value& value, bool negate);
Text repeated(const Text& text, std::int64_t times);
// `items` in the stable order of their `keys`.
List sorted_by(const List& items, const List& keys, bool descending);

}  // namespace kogia::jinja
