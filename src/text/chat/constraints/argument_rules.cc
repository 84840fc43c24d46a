#include "text/chat/constraints/argument_rules.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "text/chat/json_text.h"

namespace kogia::chat {
namespace {

constexpr std::string_view not_in_parameter_names = "\"<\n";

}  // namespace

ArgumentRules::ArgumentRules(Grammar& grammar, MarkupRules& text, const CallStyle& style)
    : grammar_(grammar),
      text_(text),
      dsml_(style.kind == CallStyle::Kind::dsml),
      any_(dsml_ ? any_parameters() : grammar.json_object()) {}

Rule ArgumentRules::of(const Tool& tool, bool forced) {
  if (!is_always_held(tool) && (!forced || tool.parameters.empty())) return any_;
  try {
    return tool.input_grammar ? input(*tool.input_grammar) : fitting(tool);
  } catch (const Error& error) {
    fail("the {} of {}: {}", tool.input_grammar ? "grammar" : "parameters", tool.name,
         error.what());
  }
}

Rule ArgumentRules::fitting(const Tool& tool) {
  const nlohmann::ordered_json schema = ordered_value(
      tool.parameters.empty() ? R"({"additionalProperties": false})" : tool.parameters);
  if (!dsml_) return grammar_.json_object(schema);
  return grammar_.arguments(
      schema, {not_in_parameter_names, grammar_.literal("\n"),
               [&](Rule name, Rule string, Rule other) { return parameter(name, string, other); }});
}

Rule ArgumentRules::input(const TextGrammar& texts) {
  const Spelling spelling = dsml_ ? Spelling::raw : Spelling::json;
  const Rule text = texts.syntax == TextGrammar::Syntax::lark
                        ? grammar_.lark(texts.definition, spelling)
                        : grammar_.regex(texts.definition, spelling);
  return dsml_ ? parameter(grammar_.literal("input"), text, grammar_.choice({}))
               : grammar_.json_object("input", text);
}

// The parser ends a value at any tag, even one that is spelled in ordinary tokens.
Rule ArgumentRules::parameter(Rule name, Rule string, Rule other, bool may_stay_open) {
  const Rule close = text_.markup(parameter_close);
  const Rule value = grammar_.choice({grammar_.sequence({grammar_.literal(string_follows), string}),
                                      grammar_.sequence({grammar_.literal(json_follows), other})});
  return grammar_.sequence(
      {text_.markup(parameter_open), name, grammar_.without(value, {dsml_open, dsml_close}),
       may_stay_open ? grammar_.choice({close, grammar_.literal("\n")}) : close});
}

// All that the parser reads right is admitted, since a mask would change what the model means. It
// mends a missing closing tag, and takes a word that is no JSON, such as 007, for a string.
Rule ArgumentRules::any_parameters() {
  const Rule name = grammar_.repeat(grammar_.character_except(not_in_parameter_names), 1);
  const Rule word = grammar_.sequence({grammar_.character_except("[{\" \t\n"), grammar_.text()});
  const Rule one =
      parameter(name, grammar_.text(), grammar_.choice({grammar_.json_value(), word}), true);
  const Rule more = grammar_.repeat(grammar_.sequence({text_.space(), one}));
  return grammar_.choice({grammar_.optional(grammar_.sequence({one, more})),
                          grammar_.without(grammar_.json_object(), {dsml_open, dsml_close})});
}

}  // namespace kogia::chat
