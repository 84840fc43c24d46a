#include "text/jinja/operators.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "text/jinja/builtins/formatting.h"
#include "text/jinja/builtins/string_ops.h"
#include "text/jinja/printing.h"

namespace kogia::jinja {
namespace {

std::int64_t whole_arithmetic(Operator op, std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  bool overflow = false;
  if (op == Operator::add) {
    overflow = __builtin_add_overflow(left, right, &result);
  } else if (op == Operator::subtract) {
    overflow = __builtin_sub_overflow(left, right, &result);
  } else if (op == Operator::multiply) {
    overflow = __builtin_mul_overflow(left, right, &result);
  } else if (right == -1) {
    overflow = op == Operator::floor_divide && __builtin_sub_overflow(0, left, &result);
  } else {
    // C++ rounds towards zero, and Python down.
    const bool adjust = left % right != 0 && (left < 0) != (right < 0);
    result = op == Operator::modulo ? left % right + (adjust ? right : 0) : left / right - adjust;
  }
  if (overflow) unsupported("arithmetic beyond 64 bits");
  return result;
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  const bool trusted = left.trusted && right.trusted;
  if (op >= Operator::divide && !truthy(right)) fail("division by zero");
  if (left.kind != Kind::real && right.kind != Kind::real && op != Operator::divide) {
    return integer(whole_arithmetic(op, left.whole(), right.whole()), trusted);
  }
  const auto x = static_cast<double>(left.number());
  const auto y = static_cast<double>(right.number());
  if (x != left.number() || y != right.number()) unsupported("arithmetic that a float cannot hold");
  if (op == Operator::add) return real(x + y, trusted);
  if (op == Operator::subtract) return real(x - y, trusted);
  if (op == Operator::multiply) return real(x * y, trusted);
  if (op != Operator::divide) unsupported("'//' or '%' on a float");
  return real(x / y, trusted);
}

Value added_texts(const Value& left, const Value& right) {
  const Kind kind = std::max(left.kind, right.kind);
  Text sum = left.kind == kind ? left.text : html_escaped(left.text);
  return {sum += right.kind == kind ? right.text : html_escaped(right.text), kind};
}

Value repeated_sequence(const Value& sequence, std::int64_t times) {
  if (sequence.is_text()) return {repeated(sequence.text, times), sequence.kind};
  List items;
  for (; times > 0 && !sequence.list.empty(); --times) items.extend(sequence.list);
  return {items, sequence.kind};
}

bool contains(const Value& container, const Value& item) {
  if (container.is_text()) {
    const Text& needle = item.is_text() ? item.text : item.string();
    return find_first(container.text.view(), needle.view()) != nowhere;
  }
  if (container.kind == Kind::dict) return container.dict->find(item) != nullptr;
  for (const Value& other : items_of(container)) {
    if (equal(other, item)) return true;
  }
  return false;
}

Value calculate(Operator op, const Value& left, const Value& right) {
  if (left.is_number() && right.is_number()) return arithmetic(op, left, right);
  if (op == Operator::add && left.is_text() && right.is_text()) return added_texts(left, right);
  if (op == Operator::add && left.is_array() && left.kind == right.kind) {
    Value sum = left;
    sum.list.extend(right.list);
    return sum;
  }
  if (op == Operator::multiply) {
    const Value& sequence = left.is_whole() ? right : left;
    const Value& times = left.is_whole() ? left : right;
    if (sequence.is_text() || sequence.is_array())
      return repeated_sequence(sequence, times.whole());
  }
  if (op == Operator::modulo && left.is_text()) return percent_formatted(left.string(), right);
  constexpr std::string_view signs[] = {"+", "-", "*", "/", "//", "%"};
  if (left.kind == Kind::undefined) cannot("calculate with", left);
  cannot(fmt::format("apply '{}' to {} and", signs[static_cast<int>(op)], type_name(left)), right);
}

}  // namespace

Value operate(Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::concatenate:
      return printed(left) += printed(right);
    case Operator::equal:
    case Operator::unequal:
      return boolean(equal(left, right) == (op == Operator::equal));
    case Operator::less:
    case Operator::at_least:
      return boolean((order(left, right) < 0) == (op == Operator::less));
    case Operator::greater:
    case Operator::at_most:
      return boolean((order(left, right) > 0) == (op == Operator::greater));
    case Operator::in:
    case Operator::not_in:
      return boolean(contains(right, left) == (op == Operator::in));
    default:
      return calculate(op, left, right);
  }
}

Value with_sign(const Value& value, bool negate) {
  if (!value.is_number()) cannot("put a sign on", value);
  return arithmetic(Operator::multiply, value, integer(negate ? -1 : 1));
}

Text repeated(const Text& text, std::int64_t times) {
  Text result;
  for (; times > 0 && !text.empty(); --times) result += text;
  return result;
}

List sorted_by(const List& items, const List& keys, bool descending) {
  std::vector<std::size_t> places(items.size());
  std::iota(places.begin(), places.end(), 0);
  std::stable_sort(places.begin(), places.end(), [&](std::size_t a, std::size_t b) {
    return order(keys[descending ? b : a], keys[descending ? a : b]) < 0;
  });
  List result;
  for (const std::size_t place : places) result.push(items[place]);
  return result;
}

}  // namespace kogia::jinja
