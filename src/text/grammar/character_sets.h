#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kogia::grammar {

constexpr char32_t last_code_point = 0x10FFFF;

// Inclusive ranges of code points. The functions give them in order and merged.
using CharacterSet = std::vector<std::pair<char32_t, char32_t>>;

std::u32string code_points(std::string_view text);

CharacterSet complement(CharacterSet set);
CharacterSet merged(CharacterSet set);
CharacterSet without(const CharacterSet& set, const CharacterSet& removed);
CharacterSet characters_except(std::string_view excluded);
CharacterSet in_any_case(CharacterSet set);

// Of a general category, such as "L" or "Nd".
std::optional<CharacterSet> category_set(std::string_view name);
// Of \d, \s or \w, given as its letter, in ECMAScript or with all of `unicode`.
CharacterSet class_set(char32_t letter, bool unicode);

}  // namespace kogia::grammar
