#include "text/grammar/token_index.h"

#include <algorithm>

#include "base/fail.h"
#include "text/grammar/grammar.h"
#include "text/utf8.h"

namespace kogia {
namespace {

bool is_plain_text(std::string_view text, const ByteSet& usable) {
  if (!std::ranges::all_of(text, [&](std::uint8_t byte) { return usable[byte]; })) return false;
  for (int count = 0; !text.empty(); ++count) {
    const Character next = first_character(text);
    if (count == TokenIndex::longest_plain || next.state != Character::State::whole) return false;
    if (next.code == TokenIndex::marker_byte) return false;
    if (next.code < ' ' || next.code == '"' || next.code == '\\') return false;
    text.remove_prefix(next.bytes);
  }
  return true;
}

TokenTrie build_trie(std::vector<std::pair<std::string_view, TokenId>> sorted) {
  std::ranges::sort(sorted);
  std::vector<TokenTrie::Node> nodes;
  std::vector<std::size_t> path;
  const auto climb_to = [&](std::size_t depth) {
    for (; path.size() > depth; path.pop_back()) nodes[path.back()].after = std::ssize(nodes);
  };
  std::string_view previous;
  for (const auto& [text, id] : sorted) {
    // A second token with the same bytes gets a last node of its own.
    const std::size_t shared = std::ranges::mismatch(text, previous).in1 - text.begin();
    climb_to(std::min(shared, text.size() - 1));
    for (int depth = std::ssize(path); depth < std::ssize(text); ++depth) {
      path.push_back(nodes.size());
      nodes.push_back({.depth = depth, .byte = static_cast<std::uint8_t>(text[depth])});
    }
    nodes.back().token = id;
    previous = text;
  }
  climb_to(0);
  return {std::move(nodes)};
}

}  // namespace

TokenIndex::TokenIndex(std::vector<std::string> ordinary, std::vector<TokenId> ends)
    : tokens(std::move(ordinary)), end_ids(std::move(ends)) {
  for (const TokenId id : end_ids) {
    if (id < 0) fail("the end-of-text id {} is negative", id);
    if (id >= std::ssize(tokens)) tokens.resize(Size{id} + 1);
    tokens[id].clear();
  }
  for (const std::string& text : tokens) {
    if (text.size() == 1) single_bytes.set(static_cast<std::uint8_t>(text[0]));
    longest = std::max(longest, text.size());
  }
  is_plain.resize(tokens.size());
  std::vector<std::pair<std::string_view, TokenId>> plain_tokens;
  std::vector<std::pair<std::string_view, TokenId>> other_tokens;
  for (TokenId id = 0; id < std::ssize(tokens); ++id) {
    if (tokens[id].empty()) continue;
    is_plain[id] = is_plain_text(tokens[id], single_bytes);
    (is_plain[id] ? plain_tokens : other_tokens).emplace_back(tokens[id], id);
  }
  plain = build_trie(std::move(plain_tokens));
  others = build_trie(std::move(other_tokens));
}

bool TokenIndex::is_end(TokenId id) const {
  return std::ranges::find(end_ids, id) != end_ids.end();
}

std::string_view TokenIndex::bytes(TokenId id) const {
  return id >= 0 && id < std::ssize(tokens) ? std::string_view(tokens[id]) : "";
}

std::shared_ptr<const TokenIndex> index_tokens(const Tokenizer& tokenizer,
                                               std::span<const TokenId> control_ids,
                                               std::span<const TokenId> end_ids) {
  std::vector<std::string> ordinary(tokenizer.size());
  for (TokenId id = 0; id < tokenizer.size(); ++id) {
    if (!tokenizer.is_special(id)) ordinary[id] = tokenizer.bytes(id);
  }
  for (const TokenId id : control_ids) {
    if (id >= 0 && id < tokenizer.size()) ordinary[id].clear();
  }
  return std::make_shared<const TokenIndex>(std::move(ordinary),
                                            std::vector(end_ids.begin(), end_ids.end()));
}

}  // namespace kogia
