#include "grammar/schema_rules.h"

#include <nlohmann/json.hpp>

#include "grammar/alternatives.h"
#include "grammar/formats.h"

namespace kogia::grammar {

SchemaRules::SchemaRules(SharedRules& shared, const Schema& root)
    : shared_(shared), root_(root), document_(root, Faults::refused, shared.schema_work) {}

Rule SchemaRules::value() {
  const Rule rule = rule_for({&root_});
  define_requested();
  return rule;
}

std::vector<std::vector<PropertyRules>> SchemaRules::properties() {
  std::vector<std::vector<PropertyRules>> lists;
  for (const Schemas& alternative : alternatives_of(document_, {&root_})) {
    const Shape shape = read_shape(document_, alternative);
    if ((shape.types & Shape::object) == 0) continue;
    if (shape.values) document_.cannot_enforce(root_, "enum", "arguments need `properties`");
    std::vector<PropertyRules>& list = lists.emplace_back();
    for (const Shape::Property& property : shape.properties) {
      list.push_back({std::string(property.name), property.required,
                      rule_for(property.schemas, Form::raw_string),
                      rule_for(property.schemas, Form::not_string)});
    }
  }
  define_requested();
  return lists;
}

Rule SchemaRules::rule_for(const Schemas& schemas, Form form) {
  std::vector<Rule> rules;
  for (Schemas& alternative : alternatives_of(document_, schemas)) {
    if (alternative.empty() && form == Form::json) {
      rules.push_back(shared_.json.any_value());
      continue;
    }
    const auto [entry, added] = requested_.try_emplace({std::move(alternative), form});
    if (added) {
      document_.spend(8);
      entry->second = shared_.rules.declare();
      undefined_.push_back(&*entry);
    }
    rules.push_back(entry->second);
  }
  return shared_.rules.choice(rules);
}

void SchemaRules::define_requested() {
  while (!undefined_.empty()) {
    const auto& [request, rule] = *undefined_.back();
    undefined_.pop_back();
    shared_.rules.define(rule, values_of(read_shape(document_, request.first), request.second));
  }
}

std::vector<Rule> SchemaRules::values_of(const Shape& shape, Form form) {
  RuleSet& rules = shared_.rules;
  const bool strings = form != Form::not_string;
  const bool others = form == Form::json || form == Form::not_string;
  std::vector<Rule> values;
  if (shape.values) {
    for (const Schema* value : *shape.values) {
      if (!(value->is_string() ? strings : others)) continue;
      values.push_back(form == Form::raw_string
                           ? rules.literal(value->get_ref<const std::string&>())
                           : constant(*value));
    }
    return values;
  }
  const auto has = [&](Shape::Type type) { return (shape.types & type) != 0; };
  if (strings && has(Shape::string)) {
    values.push_back(form == Form::raw_string ? text(shape, Spelling::raw)
                                              : shared_.json.quoted(text(shape, Spelling::json)));
  }
  if (!others) return values;
  if (has(Shape::null)) values.push_back(rules.literal("null"));
  if (has(Shape::boolean))
    values.insert(values.end(), {rules.literal("true"), rules.literal("false")});
  if (has(Shape::integer)) values.push_back(number(shape.numbers));
  if (has(Shape::array)) values.push_back(array(shape));
  if (has(Shape::object)) values.push_back(object(shape));
  return values;
}

Rule SchemaRules::constant(const Schema& value) {
  if (!value.is_structured()) return shared_.rules.literal(value.dump());
  std::vector<Rule> items;
  std::vector<JsonRules::Member> members;
  for (auto item = value.begin(); item != value.end(); ++item) {
    items.push_back(constant(*item));
    if (value.is_array()) continue;
    members.push_back({shared_.json.member(constant(item.key()), items.back()), true});
  }
  if (value.is_object()) return shared_.json.object(members, RuleSet::nothing);
  return shared_.json.array(items, RuleSet::nothing, std::ssize(items), std::ssize(items));
}

Rule SchemaRules::number(const NumberRange& range) {
  const auto [entry, added] =
      shared_.numbers.try_emplace({range.low.value, range.low.exclusive, range.high.value,
                                   range.high.exclusive, range.integer});
  if (added) entry->second = number_rule(shared_.rules, range);
  return entry->second;
}

// Generators that write both a pattern and a format mean the pattern to define the format.
Rule SchemaRules::text(const Shape& shape, Spelling spelling) {
  const auto [least, most] = shape.length;
  if (const Schema* owner = shape.pattern_owner) {
    const auto& pattern = keyword_of(*owner, "pattern")->get_ref<const std::string&>();
    document_.spend(std::ssize(pattern) / 8);
    if (const auto rule = shared_.patterns.text(pattern, least, most, spelling)) return *rule;
    document_.cannot_enforce(*owner, "pattern",
                             "it is malformed or too large, or has lookaround, a back reference, "
                             "\\b or \\p");
  }
  if (const Schema* owner = shape.format_owner) {
    const auto pattern =
        format_pattern(keyword_of(*owner, "format")->get_ref<const std::string&>());
    const auto rule =
        pattern ? shared_.patterns.text(*pattern, least, most, spelling) : std::nullopt;
    if (rule) return *rule;
    document_.cannot_enforce(
        *owner, "format", pattern ? "it is too large with these lengths" : "it is not a known one");
  }
  return shared_.characters.text(spelling, least, most);
}

Rule SchemaRules::array(const Shape& shape) {
  std::vector<Rule> prefix;
  prefix.reserve(shape.prefix_items.size());
  for (const Schemas& item : shape.prefix_items) prefix.push_back(rule_for(item));
  return shared_.json.array(prefix, rule_for(shape.items), shape.item_count.least,
                            shape.item_count.most);
}

Rule SchemaRules::object(const Shape& shape) {
  JsonRules& json = shared_.json;
  std::vector<JsonRules::Member> members;
  std::vector<std::string_view> names;
  for (const Shape::Property& property : shape.properties) {
    const Rule key = constant(std::string(property.name));
    members.push_back({json.member(key, rule_for(property.schemas)), property.required});
    names.push_back(property.name);
  }
  if (!shape.open) return json.object(members, RuleSet::nothing);
  const Rule key = names.empty() ? rule_for(shape.other_names, Form::json_string)
                                 : json.quoted(shared_.characters.json_text_other_than(names));
  return json.object(members, json.member(key, rule_for(shape.other_properties)));
}

}  // namespace kogia::grammar
