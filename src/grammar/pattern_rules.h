#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "grammar/characters.h"

namespace kogia::grammar {

class PatternRules {
 public:
  PatternRules(RuleSet& rules, CharacterRules& characters);

  // The strings of `least` to `most` characters that hold a match. Nothing if the pattern cannot be
  // read, or is too large by itself or with those before it.
  std::optional<Rule> text(std::string_view pattern, int least, int most, Spelling spelling);

 private:
  std::optional<Rule> build(std::string_view pattern, int least, int most, Spelling spelling,
                            Size& budget);

  RuleSet& rules_;
  CharacterRules& characters_;
  Size budget_;
  std::map<std::tuple<std::string, int, int, Spelling>, std::optional<Rule>> known_;
};

}  // namespace kogia::grammar
