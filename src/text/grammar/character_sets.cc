#include "text/grammar/character_sets.h"

#include <algorithm>
#include <map>

#include "text/unicode.h"
#include "text/utf8.h"

namespace kogia::grammar {
namespace {

constexpr char32_t last_cased = 0x1FFFF;

void extend(CharacterSet& set, char32_t code) {
  if (set.empty() || set.back().second + 1 != code) set.emplace_back(code, code);
  set.back().second = code;
}

CharacterSet characters_where(bool (*holds)(char32_t)) {
  CharacterSet set;
  for (char32_t code = 0; code <= last_code_point; ++code) {
    if (holds(code)) extend(set, code);
  }
  return set;
}

// Each character with each of its other cases.
std::multimap<char32_t, char32_t> case_pairs() {
  std::map<char32_t, std::u32string> groups;
  for (char32_t code = 0; code <= last_cased; ++code) {
    const char32_t folded = folded_case(code);
    if (folded != code) groups.try_emplace(folded, 1, folded).first->second += code;
  }
  std::multimap<char32_t, char32_t> pairs;
  for (const auto& [folded, group] : groups) {
    for (const char32_t one : group) {
      for (const char32_t other : group) {
        if (one != other) pairs.emplace(one, other);
      }
    }
  }
  return pairs;
}

}  // namespace

std::u32string code_points(std::string_view text) {
  require_utf8(text);
  std::u32string codes;
  while (!text.empty()) {
    const Character next = first_character(text);
    codes += next.code;
    text.remove_prefix(next.bytes);
  }
  return codes;
}

CharacterSet complement(CharacterSet set) {
  std::ranges::sort(set);
  CharacterSet gaps;
  char32_t next = 0;
  for (const auto& [first, last] : set) {
    if (first > next) gaps.emplace_back(next, first - 1);
    next = std::max<char32_t>(next, last + 1);
  }
  if (next <= last_code_point) gaps.emplace_back(next, last_code_point);
  return gaps;
}

CharacterSet merged(CharacterSet set) { return complement(complement(std::move(set))); }

CharacterSet without(const CharacterSet& set, const CharacterSet& removed) {
  CharacterSet outside = complement(set);
  outside.insert(outside.end(), removed.begin(), removed.end());
  return complement(std::move(outside));
}

CharacterSet characters_except(std::string_view excluded) {
  CharacterSet set;
  for (const char32_t code : code_points(excluded)) set.emplace_back(code, code);
  return complement(std::move(set));
}

CharacterSet in_any_case(CharacterSet set) {
  static const auto pairs = case_pairs();
  for (const auto& [first, last] : merged(set)) {
    for (auto pair = pairs.lower_bound(first); pair != pairs.end() && pair->first <= last; ++pair) {
      if (pair->second < first || pair->second > last) set.emplace_back(pair->second, pair->second);
    }
  }
  return merged(std::move(set));
}

std::optional<CharacterSet> category_set(std::string_view name) {
  static const auto categories = [] {
    std::map<std::string_view, CharacterSet> sets;
    for (char32_t code = 0; code <= last_code_point; ++code)
      extend(sets[general_category(code)], code);
    return sets;
  }();
  CharacterSet all;
  for (const auto& [category, set] : categories) {
    if (category == name || category.substr(0, 1) == name)
      all.insert(all.end(), set.begin(), set.end());
  }
  if (all.empty()) return std::nullopt;
  return merged(std::move(all));
}

CharacterSet class_set(char32_t letter, bool unicode) {
  if (letter == 'd')
    return unicode ? category_set("Nd").value_or(CharacterSet()) : CharacterSet{{'0', '9'}};
  if (letter == 's') {
    const char32_t own = unicode ? 0x85 : 0xFEFF;
    return merged({{'\t', '\r'},
                   {' ', ' '},
                   {0xA0, 0xA0},
                   {0x1680, 0x1680},
                   {0x2000, 0x200A},
                   {0x2028, 0x2029},
                   {0x202F, 0x202F},
                   {0x205F, 0x205F},
                   {0x3000, 0x3000},
                   {own, own}});
  }
  if (!unicode) return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
  static const CharacterSet word = characters_where(is_word_character);
  return word;
}

}  // namespace kogia::grammar
