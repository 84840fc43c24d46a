#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "text/grammar/character_sets.h"
#include "text/grammar/rule_set.h"

namespace kogia::grammar {

// Rules of whole UTF-8 characters.
class CharacterRules {
 public:
  CharacterRules(RuleSet& rules, bool lax_strings) : rules_(rules), lax_strings_(lax_strings) {}

  // In JSON, only the set of all characters admits escapes that are not needed.
  Rule one_of(const CharacterSet& set, Spelling spelling);
  Rule text(Spelling spelling, int least = 0, int most = unbounded);
  Rule literal(std::string_view text, Spelling spelling);
  // Texts without the characters of `excluded`, other than `names`.
  Rule text_other_than(const std::vector<std::string_view>& names, std::string_view excluded,
                       Spelling spelling);

 private:
  std::vector<Rule> utf8(const CharacterSet& set, char32_t first, int lowest, int highest,
                         int following);
  Rule any_escape();

  RuleSet& rules_;
  bool lax_strings_;  // as for Grammar
  std::map<std::pair<CharacterSet, Spelling>, Rule> known_;
};

}  // namespace kogia::grammar
