#include "text/jinja/builtins/builtins.h"

#include "base/fail.h"

namespace kogia::jinja {

const Value* Arguments::find(std::string_view name) const {
  for (const Keyword& keyword : named) {
    spend_on_bytes(name.size());
    if (keyword.name == name) return &keyword.value;
  }
  return nullptr;
}

Call::Call(const Builtin& builtin, const Value& subject, const Arguments& arguments)
    : Arguments(arguments), self(subject), name_(builtin.name) {
  spend(2);
  const bool open = builtin.parameters == "*";
  std::size_t used = 0;
  std::size_t index = 0;
  for (std::string_view rest = builtin.parameters; !rest.empty(); ++index) {
    const std::string_view parameter = rest.substr(0, rest.find(' '));
    rest.remove_prefix(parameter.size() + (parameter.size() < rest.size()));
    bound_[index] = index < positional.size() ? &positional[index] : find(parameter);
    used += bound_[index] != nullptr;
  }
  if (!open && used < positional.size() + named.size()) {
    fail("'{}' got an argument that is unknown or not supported", name_);
  }
}

const Value& Call::operator[](std::size_t index) const {
  if (index < positional.size()) return positional[index];
  if (!bound_[index]) fail("'{}' needs more arguments", name_);
  return *bound_[index];
}

Value Call::get(std::size_t index, const Value& otherwise) const {
  return bound_[index] ? *bound_[index] : otherwise;
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

const Builtin& filter_named(std::string_view name) {
  const Builtin* found = find_filter(name);
  if (!found) unsupported(fmt::format("the filter '{:.100}'", name));
  return *found;
}

const Builtin& test_named(std::string_view name) {
  const Builtin* found = find_test(name);
  if (!found) unsupported(fmt::format("the test '{:.100}'", name));
  return *found;
}

}  // namespace kogia::jinja
