#include "text/grammar/grammar.h"

#include <utility>

#include "base/fail.h"
#include "text/grammar/lark_rules.h"
#include "text/grammar/schema/schema_rules.h"
#include "text/grammar/token_masks.h"

namespace kogia {

struct Grammar::Parts : grammar::SharedRules {
  Parts(std::shared_ptr<const TokenIndex> tokens, bool lax_strings)
      : SharedRules(tokens->single_bytes, lax_strings), index(std::move(tokens)) {}

  std::shared_ptr<const TokenIndex> index;
};

Grammar::Grammar(std::shared_ptr<const TokenIndex> index, bool lax_strings)
    : parts_(std::make_unique<Parts>(std::move(index), lax_strings)) {}

Grammar::~Grammar() = default;

Rule Grammar::literal(std::string_view bytes) { return parts_->rules.literal(bytes); }

Rule Grammar::token(TokenId id) {
  const TokenIndex& index = *parts_->index;
  if (id < 0 || id >= std::ssize(index.tokens) || !index.bytes(id).empty() || index.is_end(id)) {
    fail("token {} is not a control token, so a grammar cannot name it by id", id);
  }
  return parts_->rules.token(id);
}

Rule Grammar::sequence(const std::vector<Rule>& parts) { return parts_->rules.sequence(parts); }

Rule Grammar::choice(const std::vector<Rule>& alternatives) {
  return parts_->rules.choice(alternatives);
}

Rule Grammar::optional(Rule rule) { return parts_->rules.optional(rule); }

Rule Grammar::repeat(Rule rule, int least, int most) {
  return parts_->rules.repeat(rule, least, most);
}

Rule Grammar::text() { return parts_->characters.text(Spelling::raw); }

Rule Grammar::character_except(std::string_view excluded) {
  return parts_->characters.one_of(grammar::characters_except(excluded), Spelling::raw);
}

Rule Grammar::without(Rule rule, const std::vector<std::string_view>& markers) {
  return parts_->rules.without(rule, markers);
}

Rule Grammar::regex(std::string_view pattern, Spelling spelling) {
  const Rule rule = parts_->patterns.text(pattern, grammar::Dialect::whole, spelling);
  if (rule == grammar::RuleSet::nothing) fail("it matches no text");
  return rule;
}

Rule Grammar::lark(std::string_view definition, Spelling spelling) {
  // Some faults show only in finished rules. They are looked for in a grammar of its own, since
  // finishing all the rules for each tool would take quadratic time.
  grammar::SharedRules alone(parts_->index->single_bytes, false);
  const Rule start = grammar::lark_rule(alone, definition, spelling);
  if (!alone.rules.finish()[start].possible) fail("it matches no text");
  return grammar::lark_rule(*parts_, definition, spelling);
}

Rule Grammar::json_value() { return parts_->json.any_value(); }
Rule Grammar::json_object() { return parts_->json.any_object(); }

Rule Grammar::json(const nlohmann::ordered_json& schema) {
  return grammar::SchemaRules(*parts_, schema).value();
}

Rule Grammar::json_object(std::string_view name, Rule text) {
  grammar::JsonRules& json = parts_->json;
  const Rule key = json.quoted(parts_->characters.literal(name, Spelling::json));
  return json.object({.listed = {{json.member(key, json.quoted(text)), true}}});
}

Rule Grammar::json_object(const nlohmann::ordered_json& schema) {
  return grammar::SchemaRules(*parts_, schema).object();
}

Rule Grammar::arguments(const nlohmann::ordered_json& schema, const ArgumentSyntax& syntax) {
  return grammar::SchemaRules(*parts_, schema).arguments(syntax);
}

std::unique_ptr<Constraint> Grammar::constraint(Rule whole) const {
  if (parts_->index->end_ids.empty()) {
    fail("the model has no end-of-text token, so its replies cannot be constrained");
  }
  return std::make_unique<grammar::TokenMasks>(parts_->index, parts_->rules.finish(), whole);
}

}  // namespace kogia
