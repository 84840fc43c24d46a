#include <charconv>

#include "base/fail.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins/builtins.h"
#include "text/jinja/builtins/string_ops.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace kogia::jinja {
namespace {

// The keys that an attribute such as "function.name" or "0" goes through.
List path_of(const Value& attribute) {
  if (attribute.kind == Kind::none) return {};
  if (!attribute.is_text()) return List::of({attribute});
  List path;
  for (const Value& part : split_text(attribute.text, Text("."), -1)) {
    const std::string_view name = part.text.view();
    std::uint32_t index = 0;
    const auto [stop, error] = std::from_chars(name.data(), name.data() + name.size(), index);
    path.push(error == std::errc() && stop == name.data() + name.size() ? integer(index) : part);
  }
  return path;
}

Value follow(Value item, const List& path, const Value& otherwise = {}) {
  spend(1 + path.size());
  for (const Value& key : path) {
    item = item_of(item, key);
    if (item.kind == Kind::undefined && otherwise.kind != Kind::none) item = otherwise;
  }
  return item;
}

List keys_for(const List& items, const Value& attribute, bool keep_case) {
  const List path = path_of(attribute);
  List keys;
  for (const Value& item : items) {
    const Value key = follow(item, path);
    keys.push(key.is_text() && !keep_case ? lower_case(key.text) : key);
  }
  return keys;
}

// Jinja's map and select take any false value for an empty list.
List items_if_any(const Value& value) { return truthy(value) ? items_of(value) : List(); }

Value map_filter(const Call& call) {
  const List items = items_if_any(call.self);
  List results;
  if (const Value* attribute = call.find("attribute"); attribute && call.positional.empty()) {
    const Value* otherwise = call.find("default");
    if (call.named.size() > (otherwise ? 2 : 1)) fail("'map' got an unknown argument");
    const List path = path_of(*attribute);
    for (const Value& item : items)
      results.push(follow(item, path, otherwise ? *otherwise : Value()));
  } else if (!items.empty()) {
    descend();
    const Builtin& filter = filter_named(call[0].string().view());
    for (const Value& item : items)
      results.push(filter(item, {call.positional.subspan(1), call.named}));
  }
  return generator(results);
}

Value selected(const Call& call, bool by_attribute, bool wanted) {
  const List items = items_if_any(call.self);
  List kept;
  if (items.empty()) return generator(kept);
  const List path = by_attribute ? path_of(call[0]) : List();
  const auto rest = call.positional.subspan(by_attribute);
  const Builtin* test = rest.empty() ? nullptr : &test_named(rest[0].string().view());
  for (const Value& item : items) {
    const Value key = follow(item, path);
    if (truthy(test ? (*test)(key, {rest.subspan(1), call.named}) : key) == wanted) kept.push(item);
  }
  return generator(kept);
}

Value sort_filter(const Call& call) {
  const List items = items_of(call.self);
  const Value attribute = call.get(2);
  const List attributes =
      attribute.is_text() ? split_text(attribute.text, Text(","), -1) : List(&attribute, 1);
  std::vector<List> columns;
  for (const Value& name : attributes) columns.push_back(keys_for(items, name, call.flag(1)));
  List keys;
  for (std::size_t index = 0; index < items.size(); ++index) {
    List key;
    for (const List& column : columns) key.push(column[index]);
    keys.push(key);
  }
  return sorted_by(items, keys, call.get(0, integer(0)).whole() != 0);
}

Value dictsort_filter(const Call& call) {
  const List pairs = call.self.mapping().pairs();
  const std::string_view by = call.get(1, Text("key")).string().view();
  if (by != "key" && by != "value") fail("'dictsort' sorts by 'key' or by 'value'");
  return sorted_by(pairs, keys_for(pairs, integer(by == "value"), call.flag(0)),
                   call.get(2, integer(0)).whole() != 0);
}

Value unique_filter(const Call& call) {
  const List items = items_of(call.self);
  const List keys = keys_for(items, call.get(1), call.flag(0));
  Dict firsts;
  for (std::size_t index = 0; index < items.size(); ++index) {
    if (!firsts.find(keys[index])) firsts.set(keys[index], items[index]);
  }
  return generator(firsts.values());
}

Value extreme(const Call& call, Operator better) {
  const List items = items_of(call.self);
  if (items.empty()) return undefined();
  const List keys = keys_for(items, call.get(1), call.flag(0));
  std::size_t best = 0;
  for (std::size_t index = 1; index < items.size(); ++index) {
    if (truthy(operate(better, keys[index], keys[best]))) best = index;
  }
  return items[best];
}

Value sum_filter(const Call& call) {
  Value sum = call.get(1, integer(0));
  if (sum.is_text()) cannot("start a sum with", sum);
  for (const Value& item : keys_for(items_of(call.self), call.get(0), true)) {
    sum = operate(Operator::add, sum, item);
  }
  return sum;
}

Value join_filter(const Call& call) {
  const List path = path_of(call.get(1));
  List texts;
  for (const Value& item : items_of(call.self)) texts.push(printed(follow(item, path)));
  return joined(texts, printed(call.get(0, Text())));
}

Value end_item(const Value& value, bool first) {
  if (value.kind == Kind::string) return item_of(value, integer(first ? 0 : -1));
  if (value.kind == Kind::generator && !first) cannot("take the last item of", value);
  const List items = items_of(value);
  return items.empty() ? undefined() : items[first ? 0 : items.size() - 1];
}

Value reverse_filter(const Call& call) {
  const List items = items_of(call.self).reversed();
  if (call.self.is_text()) return joined(items, {});
  return call.self.kind == Kind::generator ? items : generator(items);
}

Value items_filter(const Call& call) {
  return generator(call.self.kind == Kind::undefined ? List() : call.self.mapping().pairs());
}

Value length_filter(const Call& call) { return integer(length(call.self)); }

constexpr Builtin sequence_filter_table[] = {
    {"count", "", length_filter},
    {"dictsort", "case_sensitive by reverse", dictsort_filter},
    {"first", "", [](const Call& c) { return end_item(c.self, true); }},
    {"items", "", items_filter},
    {"join", "d attribute", join_filter},
    {"last", "", [](const Call& c) { return end_item(c.self, false); }},
    {"length", "", length_filter},
    {"list", "", [](const Call& c) { return Value(items_of(c.self)); }},
    {"map", "*", map_filter},
    {"max", "case_sensitive attribute",
     [](const Call& c) { return extreme(c, Operator::greater); }},
    {"min", "case_sensitive attribute", [](const Call& c) { return extreme(c, Operator::less); }},
    {"reject", "*", [](const Call& c) { return selected(c, false, false); }},
    {"rejectattr", "*", [](const Call& c) { return selected(c, true, false); }},
    {"reverse", "", reverse_filter},
    {"select", "*", [](const Call& c) { return selected(c, false, true); }},
    {"selectattr", "*", [](const Call& c) { return selected(c, true, true); }},
    {"sort", "reverse case_sensitive attribute", sort_filter},
    {"sum", "attribute start", sum_filter},
    {"unique", "case_sensitive attribute", unique_filter},
};

}  // namespace

const Builtin* find_sequence_filter(std::string_view name) {
  return find_builtin(sequence_filter_table, name);
}

}  // namespace kogia::jinja
