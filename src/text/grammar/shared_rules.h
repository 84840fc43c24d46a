#pragma once

#include <map>
#include <optional>
#include <tuple>

#include "text/grammar/regex/pattern_rules.h"
#include "text/grammar/schema/json_rules.h"
#include "text/grammar/schema/number_rules.h"

namespace kogia::grammar {

// What all parts of one grammar share.
struct SharedRules {
  SharedRules(const ByteSet& usable, bool lax_strings)
      : rules(usable), characters(rules, lax_strings) {}

  RuleSet rules;
  CharacterRules characters;
  JsonRules json{rules, characters};
  PatternRules patterns{rules, characters};
  std::map<std::tuple<long double, bool, long double, bool, bool, std::optional<Decimal>>, Rule>
      numbers;
  Size schema_work = 0;
};

}  // namespace kogia::grammar
