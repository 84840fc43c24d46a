#include "text/grammar/schema/json_rules.h"

#include <algorithm>
#include <bit>

#include "text/grammar/schema/number_rules.h"

namespace kogia::grammar {
namespace {

constexpr int deepest_indent = 40;

}  // namespace

Rule Members::joined(RuleSet& rules, Rule separator) const {
  const int size = std::ssize(listed);
  const int most = extra == RuleSet::nothing && count.most >= size ? unbounded : count.most;
  // rests[n] is what follows n members. The last stands for more too, if their number is no matter.
  const int top = std::max(1, std::min(most == unbounded ? count.least : most, size));
  std::vector<Rule> rests(top + 1, RuleSet::nothing);
  const Rule more = rules.sequence({separator, extra});
  for (int written = std::max(count.least - 1, 0); written <= top; ++written) {
    const int room = most == unbounded ? most : most - std::max(written, 1);
    rests[written] = written > 0 ? rules.repeat(more, count.least - written, room)
                                 : rules.sequence({extra, rules.repeat(more, 0, room)});
  }
  for (int at = size - 1; at >= 0; --at) {
    for (int written = 0; written <= std::min(at, top); ++written) {
      Rule taken = RuleSet::nothing;
      if (written < most)
        taken = rules.sequence({listed[at].rule, rests[std::min(written + 1, top)]});
      if (written > 0) taken = rules.sequence({separator, taken});
      rests[written] = listed[at].required ? taken : rules.choice({taken, rests[written]});
    }
  }
  return rests[0];
}

bool Members::may_be_none() const {
  return count.least == 0 && std::ranges::none_of(listed, &Member::required);
}

JsonRules::JsonRules(RuleSet& rules, CharacterRules& characters) : rules_(rules) {
  const Rule indent = rules.repeat(rules.byte(ByteSet().set(' ').set('\t')), 0, deepest_indent);
  space_ = rules.choice(
      {RuleSet::empty, rules.literal(" "), rules.sequence({rules.literal("\n"), indent})});
  comma_ = rules.sequence({rules.literal(","), space_});
  colon_ = rules.sequence({rules.literal(":"), rules.optional(rules.literal(" "))});
  any_value_ = rules.declare();
  const Rule string = quoted(characters.text(Spelling::json));
  any_object_ = object({.extra = member(string, any_value_)});
  rules.define(any_value_, {any_object_, array({}, any_value_, {}), string, number_rule(rules, {}),
                            rules.literal("true"), rules.literal("false"), rules.literal("null")});
}

Rule JsonRules::quoted(Rule text) {
  const Rule quote = rules_.literal("\"");
  return rules_.sequence({quote, text, quote});
}

Rule JsonRules::member(Rule key, Rule value) { return rules_.sequence({key, colon_, value}); }

Rule JsonRules::object(const Members& members) {
  return enclosed("{}", members.joined(rules_, comma_), members.may_be_none());
}

Rule JsonRules::array(const std::vector<Rule>& prefix, Rule rest, Counts count) {
  const auto [least, most] = count;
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

Rule JsonRules::distinct(const std::vector<Rule>& items, Counts count) {
  std::vector<Rule> rests(std::size_t{1} << items.size());  // by the items written, as bits
  for (std::size_t used = rests.size(); used-- > 0;) {
    const int written = std::popcount(used);
    std::vector<Rule> ways;
    for (std::size_t at = 0; at < items.size() && written < count.most; ++at) {
      const std::size_t with = used | std::size_t{1} << at;
      if (with != used) ways.push_back(rules_.sequence({items[at], rests[with]}));
    }
    rests[used] = rules_.choice(ways);
    if (used == 0) break;
    rests[used] = rules_.sequence({comma_, rests[used]});
    if (written >= count.least) rests[used] = rules_.optional(rests[used]);
  }
  return enclosed("[]", rests[0], count.least == 0);
}

Rule JsonRules::enclosed(std::string_view brackets, Rule contents, bool may_be_empty) {
  const Rule filled = rules_.sequence({contents, space_});
  return rules_.sequence({rules_.literal(brackets.substr(0, 1)), space_,
                          may_be_empty ? rules_.optional(filled) : filled,
                          rules_.literal(brackets.substr(1))});
}

}  // namespace kogia::grammar
