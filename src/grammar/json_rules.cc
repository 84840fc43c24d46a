#include "grammar/json_rules.h"

#include <algorithm>

#include "grammar/number_rules.h"

namespace kogia::grammar {
namespace {

constexpr int deepest_indent = 40;

}  // namespace

JsonRules::JsonRules(RuleSet& rules, CharacterRules& characters) : rules_(rules) {
  const Rule indent = rules.repeat(rules.byte(ByteSet().set(' ').set('\t')), 0, deepest_indent);
  space_ = rules.choice(
      {RuleSet::empty, rules.literal(" "), rules.sequence({rules.literal("\n"), indent})});
  comma_ = rules.sequence({rules.literal(","), space_});
  colon_ = rules.sequence({rules.literal(":"), rules.optional(rules.literal(" "))});
  any_value_ = rules.declare();
  const Rule string = quoted(characters.text(Spelling::json));
  any_object_ = object({}, member(string, any_value_));
  rules.define(any_value_,
               {any_object_, array({}, any_value_, 0, unbounded), string, number_rule(rules, {}),
                rules.literal("true"), rules.literal("false"), rules.literal("null")});
}

Rule JsonRules::quoted(Rule text) {
  const Rule quote = rules_.literal("\"");
  return rules_.sequence({quote, text, quote});
}

Rule JsonRules::member(Rule key, Rule value) { return rules_.sequence({key, colon_, value}); }

Rule JsonRules::object(const std::vector<Member>& members, Rule extra) {
  // From the last member backwards: `some` is one member or more, and `rest` what follows one.
  Rule rest = rules_.repeat(rules_.sequence({comma_, extra}));
  Rule some = rules_.sequence({extra, rest});
  bool may_be_empty = true;
  for (std::size_t at = members.size(); at-- > 0;) {
    const Rule from_here = rules_.sequence({members[at].rule, rest});
    some = members[at].required ? from_here : rules_.choice({from_here, some});
    may_be_empty &= !members[at].required;
    rest = rules_.sequence({comma_, some});
    if (may_be_empty) rest = rules_.optional(rest);
  }
  return enclosed("{}", some, may_be_empty);
}

Rule JsonRules::array(const std::vector<Rule>& prefix, Rule rest, int least, int most) {
  if (least > most) return RuleSet::nothing;
  const int listed = std::min(std::max<int>(std::ssize(prefix), 1), most);
  Rule items = rules_.repeat(rules_.sequence({comma_, rest}), least - listed,
                             most == unbounded ? most : most - listed);
  for (int at = listed - 1; at >= 0; --at) {
    items = rules_.sequence({prefix.empty() ? rest : prefix[at], items});
    if (at == 0) break;
    items = rules_.sequence({comma_, items});
    if (at >= least) items = rules_.optional(items);
  }
  return enclosed("[]", most == 0 ? RuleSet::nothing : items, least == 0);
}

Rule JsonRules::enclosed(std::string_view brackets, Rule contents, bool may_be_empty) {
  const Rule filled = rules_.sequence({contents, space_});
  return rules_.sequence({rules_.literal(brackets.substr(0, 1)), space_,
                          may_be_empty ? rules_.optional(filled) : filled,
                          rules_.literal(brackets.substr(1))});
}

}  // namespace kogia::grammar
