#pragma once

#include <map>
#include <string>
#include <tuple>

#include "text/grammar/characters.h"
#include "text/grammar/regex/pattern_automaton.h"

namespace kogia::grammar {

class PatternRules {
 public:
  PatternRules(RuleSet& rules, CharacterRules& characters);

  // The strings of `least` to `most` characters that match, or RuleSet::nothing if none of any
  // length does. An Error if the pattern cannot be read, or is too large.
  Rule text(std::string_view pattern, Dialect dialect, Spelling spelling, int least = 0,
            int most = unbounded);

 private:
  using Request = std::tuple<std::string, Dialect, Spelling, int, int>;

  Rule build(const Request& request, Size& budget);

  RuleSet& rules_;
  CharacterRules& characters_;
  Size budget_;
  std::map<Request, Rule> known_;
};

}  // namespace kogia::grammar
