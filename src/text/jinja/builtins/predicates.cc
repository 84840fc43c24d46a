#include "text/jinja/builtins/builtins.h"
#include "text/jinja/operators.h"

namespace kogia::jinja {
namespace {

template <Kind... kinds>
Value is_kind(const Call& call) {
  return boolean(((call.self.kind == kinds) || ...));
}

template <Operator op>
Value relates(const Call& call) {
  return operate(op, call.self, call[0]);
}

Value leaves(const Value& value, const Value& divisor, std::int64_t remainder) {
  return boolean(equal(operate(Operator::modulo, value, divisor), integer(remainder)));
}

Value same_object(const Value& left, const Value& right) {
  if (left.kind != right.kind) return boolean(false);
  if (left.kind != Kind::none && left.kind != Kind::boolean) {
    unsupported("'sameas' on anything but none, true and false");
  }
  return boolean(equal(left, right));
}

bool is_sequence(const Value& value) {
  return value.kind == Kind::undefined || value.is_text() || value.is_array() ||
         value.kind == Kind::range || value.kind == Kind::dict;
}

Value is_iterable(const Call& call) {
  const Kind kind = call.self.kind;
  return boolean(is_sequence(call.self) || kind == Kind::view || kind == Kind::generator ||
                 kind == Kind::loop);
}

constexpr Builtin test_table[] = {
    {"defined", "", [](const Call& c) { return boolean(c.self.kind != Kind::undefined); }},
    {"undefined", "", is_kind<Kind::undefined>},
    {"none", "", is_kind<Kind::none>},
    {"boolean", "", is_kind<Kind::boolean>},
    {"true", "", [](const Call& c) { return same_object(c.self, boolean(true)); }},
    {"false", "", [](const Call& c) { return same_object(c.self, boolean(false)); }},
    {"sameas", "other", [](const Call& c) { return same_object(c.self, c[0]); }},
    {"integer", "", is_kind<Kind::integer, Kind::huge>},
    {"float", "", is_kind<Kind::real>},
    {"number", "", [](const Call& c) { return boolean(c.self.is_number()); }},
    {"string", "", is_kind<Kind::string, Kind::markup>},
    {"mapping", "", is_kind<Kind::dict>},
    {"sequence", "", [](const Call& c) { return boolean(is_sequence(c.self)); }},
    {"iterable", "", is_iterable},
    {"callable", "",
     is_kind<Kind::undefined, Kind::loop, Kind::macro, Kind::function, Kind::method>},
    {"even", "", [](const Call& c) { return leaves(c.self, integer(2), 0); }},
    {"odd", "", [](const Call& c) { return leaves(c.self, integer(2), 1); }},
    {"divisibleby", "num", [](const Call& c) { return leaves(c.self, c[0], 0); }},
    {"in", "seq", relates<Operator::in>},
    {"==", "-", relates<Operator::equal>},
    {"eq", "-", relates<Operator::equal>},
    {"equalto", "-", relates<Operator::equal>},
    {"!=", "-", relates<Operator::unequal>},
    {"ne", "-", relates<Operator::unequal>},
    {"<", "-", relates<Operator::less>},
    {"lt", "-", relates<Operator::less>},
    {"lessthan", "-", relates<Operator::less>},
    {"<=", "-", relates<Operator::at_most>},
    {"le", "-", relates<Operator::at_most>},
    {">", "-", relates<Operator::greater>},
    {"gt", "-", relates<Operator::greater>},
    {"greaterthan", "-", relates<Operator::greater>},
    {">=", "-", relates<Operator::at_least>},
    {"ge", "-", relates<Operator::at_least>},
};

}  // namespace

const Builtin* find_test(std::string_view name) { return find_builtin(test_table, name); }

}  // namespace kogia::jinja
