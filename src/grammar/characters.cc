#include "grammar/characters.h"

#include <algorithm>

#include "base/fail.h"
#include "text/utf8.h"

namespace kogia::grammar {
namespace {

constexpr char32_t last_code_point = 0x10FFFF;

CharacterSet without(const CharacterSet& set, const CharacterSet& removed) {
  CharacterSet outside = complement(set);
  outside.insert(outside.end(), removed.begin(), removed.end());
  return complement(std::move(outside));
}

std::string json_escape(char32_t code) {
  const std::size_t brief = std::u32string_view(U"\"\\\b\f\n\r\t").find(code);
  if (brief != std::u32string_view::npos) return {'\\', "\"\\bfnrt"[brief]};
  return fmt::format("\\u{:04x}", static_cast<int>(code));
}

}  // namespace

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

Rule CharacterRules::one_of(const CharacterSet& set, Spelling spelling) {
  if (const auto known = known_.find({set, spelling}); known != known_.end()) return known->second;
  std::vector<Rule> alternatives;
  CharacterSet bare = without(set, {{0xD800, 0xDFFF}});
  if (spelling == Spelling::json) {
    const CharacterSet escaped{{0, 0x1F}, {'"', '"'}, {'\\', '\\'}};
    bare = without(bare, escaped);
    if (complement(set).empty()) {
      alternatives.push_back(any_escape());
    } else {
      std::vector<Rule> escapes;  // share their backslash, so that they cost little until it comes
      for (const auto& [first, last] : without(set, complement(escaped))) {
        for (char32_t code = first; code <= last; ++code) {
          escapes.push_back(rules_.literal(json_escape(code).substr(1)));
        }
      }
      alternatives.push_back(rules_.sequence({rules_.literal("\\"), rules_.choice(escapes)}));
    }
  }
  ByteSet ascii;
  for (const auto& [first, last] : bare) {
    for (char32_t code = first; code <= last && code < 0x80; ++code) ascii.set(code);
    if (last >= 0x80) add_utf8(std::max<char32_t>(first, 0x80), last, alternatives);
  }
  alternatives.push_back(rules_.byte(ascii));
  std::erase(alternatives, RuleSet::nothing);
  return known_[{set, spelling}] = rules_.choice(alternatives);
}

// Splits a range until each byte of its characters varies independently of the others.
void CharacterRules::add_utf8(char32_t first, char32_t last, std::vector<Rule>& alternatives) {
  const auto split_after = [&](char32_t middle) {
    add_utf8(first, middle, alternatives);
    add_utf8(middle + 1, last, alternatives);
  };
  for (const char32_t longest : {0x7FF, 0xFFFF}) {
    if (first <= longest && longest < last) return split_after(longest);
  }
  for (const char32_t tail : {0x3F, 0xFFF, 0x3FFFF}) {
    if ((first | tail) == (last | tail)) break;
    if ((first & tail) != 0) return split_after(first | tail);
    if ((last & tail) != tail) return split_after((last & ~tail) - 1);
  }
  std::string low;
  std::string high;
  append_character(low, first);
  append_character(high, last);
  std::vector<Rule> bytes;
  for (std::size_t at = 0; at < low.size(); ++at) {
    bytes.push_back(rules_.byte(low[at] & 0xFF, high[at] & 0xFF));
  }
  alternatives.push_back(rules_.sequence(bytes));
}

// Surrogates come only in pairs, since a lone one is no character.
Rule CharacterRules::any_escape() {
  if (stray_backslashes_) {
    return rules_.sequence({rules_.literal("\\"), one_of(complement({{0, 0x1F}}), Spelling::raw)});
  }
  const auto any = [&](std::string_view listed) {
    ByteSet bytes;
    for (const char byte : listed) bytes.set(byte);
    return rules_.byte(bytes);
  };
  const Rule hex = any("0123456789abcdefABCDEF");
  const Rule d = any("dD");
  const Rule code = rules_.choice({
      rules_.sequence({any("0123456789abcefABCEF"), hex, hex, hex}),
      rules_.sequence({d, any("01234567"), hex, hex}),
      rules_.sequence(
          {d, any("89abAB"), hex, hex, rules_.literal("\\u"), d, any("cdefCDEF"), hex, hex}),
  });
  return rules_.sequence(
      {any("\\"), rules_.choice({any("\"\\/bfnrt"), rules_.sequence({any("u"), code})})});
}

Rule CharacterRules::text(Spelling spelling, int least, int most) {
  return rules_.repeat(one_of(complement({}), spelling), least, most, true);
}

Rule CharacterRules::json_text_other_than(const std::vector<std::string_view>& names) {
  struct Prefix {
    std::map<char32_t, std::size_t> longer;
    bool is_name = false;
    Rule rest{};
  };
  std::vector<Prefix> trie(1);
  trie[0].rest = rules_.declare();
  for (const std::string_view name : names) {
    std::size_t at = 0;
    for (const char32_t code : code_points(name)) {
      at = trie[at].longer.try_emplace(code, trie.size()).first->second;
      if (at == trie.size()) trie.emplace_back().rest = rules_.declare();
    }
    trie[at].is_name = true;
  }
  const Rule anything = text(Spelling::json);
  for (const Prefix& prefix : trie) {
    CharacterSet listed;
    std::vector<Rule> alternatives;
    if (!prefix.is_name) alternatives.push_back(RuleSet::empty);
    for (const auto& [code, next] : prefix.longer) {
      listed.emplace_back(code, code);
      alternatives.push_back(
          rules_.sequence({one_of({{code, code}}, Spelling::json), trie[next].rest}));
    }
    alternatives.push_back(rules_.sequence({one_of(complement(listed), Spelling::json), anything}));
    rules_.define(prefix.rest, alternatives);
  }
  return trie[0].rest;
}

}  // namespace kogia::grammar
