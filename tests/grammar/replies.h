#pragma once

#include <algorithm>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "text/grammar/grammar.h"
#include "text/grammar/token_index.h"

namespace kogia::test {

constexpr TokenId end_id = 256;
constexpr TokenId think_id = 257;
constexpr TokenId markup_id = 258;

// A byte's id is its value. Longer tokens span rules, split characters, and repeat each other.
inline const std::shared_ptr<const TokenIndex>& small_index() {
  static const auto index = [] {
    std::vector<std::string> tokens(markup_id + 1);
    for (int byte = 0; byte < 256; ++byte) tokens[byte] += static_cast<char>(byte);
    tokens.insert(tokens.end(), {"{\"",
                                 "\":",
                                 "\": \"",
                                 "\",",
                                 "\", \"",
                                 "\"}",
                                 "\"]",
                                 "},",
                                 "]}",
                                 "[]",
                                 "{}",
                                 "\"\"",
                                 ",\n",
                                 "\n  ",
                                 "  ",
                                 "true",
                                 "false",
                                 " null",
                                 "null",
                                 "nu",
                                 "a",
                                 "ab",
                                 "ab",
                                 "abc",
                                 "abcdefghijklmnop",
                                 "abcdefghijklmnopa",
                                 "12",
                                 "00",
                                 "0.",
                                 "-0",
                                 "99",
                                 "e+",
                                 "\\n",
                                 "\\\"",
                                 "\\\\",
                                 "\\u",
                                 "\\ud83d",
                                 "\\ude00",
                                 "é",
                                 "中",
                                 "中文",
                                 "😀",
                                 "\xE4\xB8",
                                 "\xAD\"",
                                 "\xED\xA0",
                                 "\xC0\x80",
                                 "</",
                                 ".</",
                                 "</>",
                                 "```"});
    return std::make_shared<const TokenIndex>(std::move(tokens), std::vector{end_id});
  }();
  return index;
}

// A reply that the masks allow, or nothing if it has not ended after `longest` tokens or has met a
// dead end, which sets `stuck`. It leans towards tokens that close things.
inline std::optional<std::string> random_reply(Constraint& constraint, std::mt19937& random,
                                               int longest, bool& stuck) {
  std::string reply;
  for (int step = 0; step < longest; ++step) {
    const std::vector<bool>& mask = *constraint.allowed();
    std::vector<TokenId> ids;
    if (random() % 4 == 0) {
      ids = {'"', '}', ']', ',', '@', ':', end_id};
      std::erase_if(ids, [&](TokenId id) { return !mask[id]; });
    }
    if (ids.empty()) {
      for (TokenId id = 0; id < std::ssize(mask); ++id) {
        if (mask[id]) ids.push_back(id);
      }
    }
    stuck |= ids.empty();
    if (ids.empty()) break;
    const TokenId id = ids[random() % ids.size()];
    constraint.accept(id);
    if (id == end_id) return reply;
    reply += small_index()->bytes(id);
  }
  return std::nullopt;
}

inline std::vector<TokenId> random_tokens(std::string_view text, std::mt19937& random) {
  const std::vector<std::string>& tokens = small_index()->tokens;
  std::vector<TokenId> ids;
  while (!text.empty()) {
    std::vector<TokenId> fitting{static_cast<std::uint8_t>(text[0])};
    for (TokenId id = markup_id + 1; id < std::ssize(tokens); ++id) {
      if (text.starts_with(tokens[id])) fitting.push_back(id);
    }
    ids.push_back(fitting[random() % fitting.size()]);
    text.remove_prefix(tokens[ids.back()].size());
  }
  return ids;
}

// Whether the masks allow `text` as a whole reply. In it, \1 and \2 stand for the control tokens.
inline bool admits(const Grammar& grammar, Rule rule, std::string_view text, unsigned seed = 0) {
  std::mt19937 random(seed);
  const std::unique_ptr<Constraint> constraint = grammar.constraint(rule);
  for (TokenId id : random_tokens(text, random)) {
    if (id == 1 || id == 2) id += end_id;
    if (!(*constraint->allowed())[id]) return false;
    constraint->accept(id);
  }
  return (*constraint->allowed())[end_id];
}

}  // namespace kogia::test
