#include "chat/argument_rules.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "chat/json_text.h"

namespace kogia::chat {
namespace {

// The properties that may be any string. A schema's rule for them would admit spelled markup.
std::set<std::string> free_strings(std::string_view schema) {
  std::set<std::string> names;
  for (const char* key : {"allOf", "anyOf", "oneOf", "$ref"}) {
    if (!member_named(schema, key).empty()) return names;
  }
  const auto is_free = [](const JsonMember& keyword) {
    return keyword.key == "description" || keyword.key == "title" || keyword.key == "default" ||
           (keyword.key == "type" && keyword.value == R"("string")");
  };
  for (const auto& [name, property] : members_of(member_named(schema, "properties"))) {
    const std::vector<JsonMember> keywords = members_of(property);
    if (property != "false" && std::all_of(keywords.begin(), keywords.end(), is_free))
      names.insert(name);
  }
  return names;
}

}  // namespace

ArgumentRules::ArgumentRules(Grammar& grammar, MarkupRules& text, const CallStyle& style)
    : grammar_(grammar),
      text_(text),
      dsml_(style.kind == CallStyle::Kind::dsml),
      any_string_(text.text_without({dsml_open, dsml_close})),
      any_(dsml_ ? any_parameters() : grammar.json_object()) {}

Rule ArgumentRules::of(const Tool& tool, bool forced) {
  const bool lists_some = member_named(tool.parameters, "properties").size() > 2;
  if (!is_always_held(tool) && !(forced && lists_some)) return any_;
  try {
    return fitting(tool);
  } catch (const Error& error) {
    fail("the parameters of {}: {}", tool.name, error.what());
  }
}

Rule ArgumentRules::fitting(const Tool& tool) {
  nlohmann::ordered_json schema = ordered_value(
      tool.parameters.empty() ? R"({"additionalProperties": false})" : tool.parameters);
  schema["type"] = "object";
  if (!dsml_) return grammar_.json(schema);
  const std::set<std::string> free = free_strings(tool.parameters);
  std::vector<Rule> ways;
  for (const auto& properties : grammar_.properties(schema))
    ways.push_back(parameters(properties, free));
  return grammar_.choice(ways);
}

Rule ArgumentRules::parameter(Rule name, Rule string, Rule other) {
  const Rule value = grammar_.choice({grammar_.sequence({grammar_.literal(string_follows), string}),
                                      grammar_.sequence({grammar_.literal(json_follows), other})});
  return grammar_.sequence(
      {text_.markup(parameter_open), name, value, text_.markup(parameter_close)});
}

Rule ArgumentRules::any_parameters() {
  const Rule name = grammar_.repeat(grammar_.character_except("\"<\n"), 1);
  return grammar_.optional(
      text_.joined(parameter(name, any_string_, grammar_.json_value()), "\n", Grammar::unbounded));
}

// One on each line, in the schema's order. They are put together from the last.
Rule ArgumentRules::parameters(const std::vector<PropertyRules>& properties,
                               const std::set<std::string>& free) {
  Rule first = grammar_.sequence({});  // the rest, if none has been written yet
  Rule later = first;
  for (std::size_t left = properties.size(); left > 0; --left) {
    const PropertyRules& property = properties[left - 1];
    const Rule one =
        parameter(grammar_.literal(property.name),
                  free.contains(property.name) ? any_string_ : property.string, property.other);
    const Rule from_here = grammar_.sequence({one, later});
    const Rule on_new_line = grammar_.sequence({grammar_.literal("\n"), from_here});
    first = property.required ? from_here : grammar_.choice({from_here, first});
    later = property.required ? on_new_line : grammar_.choice({on_new_line, later});
  }
  return first;
}

}  // namespace kogia::chat
