#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "grammar/rule_set.h"

namespace kogia::grammar {

// Inclusive ranges of code points.
using CharacterSet = std::vector<std::pair<char32_t, char32_t>>;

CharacterSet complement(CharacterSet set);
std::u32string code_points(std::string_view text);

// How a string's characters are written.
enum class Spelling : std::uint8_t { raw, json };

// Rules of whole UTF-8 characters.
class CharacterRules {
 public:
  CharacterRules(RuleSet& rules, bool stray_backslashes)
      : rules_(rules), stray_backslashes_(stray_backslashes) {}

  // In JSON, only the set of all characters admits escapes that are not needed.
  Rule one_of(const CharacterSet& set, Spelling spelling);
  Rule text(Spelling spelling, int least = 0, int most = unbounded);
  Rule json_text_other_than(const std::vector<std::string_view>& names);

 private:
  void add_utf8(char32_t first, char32_t last, std::vector<Rule>& alternatives);
  Rule any_escape();

  RuleSet& rules_;
  bool stray_backslashes_;  // as for Grammar
  std::map<std::pair<CharacterSet, Spelling>, Rule> known_;
};

}  // namespace kogia::grammar
