#include "grammar/grammar.h"

#include <utility>

#include "base/fail.h"
#include "grammar/schema_rules.h"
#include "grammar/token_masks.h"

namespace kogia {

struct Grammar::Parts : grammar::SharedRules {
  Parts(std::shared_ptr<const TokenIndex> tokens, bool stray_backslashes)
      : SharedRules(tokens->single_bytes, stray_backslashes), index(std::move(tokens)) {}

  std::shared_ptr<const TokenIndex> index;
};

Grammar::Grammar(std::shared_ptr<const TokenIndex> index, bool stray_backslashes)
    : parts_(std::make_unique<Parts>(std::move(index), stray_backslashes)) {}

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

Rule Grammar::text() { return parts_->characters.text(grammar::Spelling::raw); }

Rule Grammar::character_except(std::string_view excluded) {
  grammar::CharacterSet set;
  for (const char32_t code : grammar::code_points(excluded)) set.emplace_back(code, code);
  return parts_->characters.one_of(grammar::complement(set), grammar::Spelling::raw);
}

Rule Grammar::json_value() { return parts_->json.any_value(); }
Rule Grammar::json_object() { return parts_->json.any_object(); }

Rule Grammar::json(const nlohmann::ordered_json& schema) {
  return grammar::SchemaRules(*parts_, schema).value();
}

std::vector<std::vector<PropertyRules>> Grammar::properties(const nlohmann::ordered_json& schema) {
  return grammar::SchemaRules(*parts_, schema).properties();
}

std::unique_ptr<Constraint> Grammar::constraint(Rule whole) const {
  if (parts_->index->end_ids.empty()) {
    fail("the model has no end-of-text token, so its replies cannot be constrained");
  }
  return std::make_unique<grammar::TokenMasks>(parts_->index, parts_->rules.finish(), whole);
}

}  // namespace kogia
