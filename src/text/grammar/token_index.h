#pragma once

#include <bitset>
#include <string>
#include <vector>

#include "base/integers.h"

namespace kogia {

using ByteSet = std::bitset<256>;

// Nodes in depth-first order, so that a walk reads memory forwards.
struct TokenTrie {
  struct Node {
    std::int32_t depth = 0;  // the bytes before this one
    std::int32_t after = 0;  // the first node that is not below this one
    TokenId token = -1;      // that ends here
    std::uint8_t byte = 0;
  };

  std::vector<Node> nodes;
};

class TokenIndex {
 public:
  // Most tokens are plain: up to this many whole characters that JSON does not escape. Any open
  // string admits them all, so a mask there need only walk the others.
  static constexpr int longest_plain = 16;
  // It starts each marker of Grammar::without, so no plain token holds it.
  static constexpr std::uint8_t marker_byte = '<';

  // `ordinary` has each id's bytes, or none if the token is not ordinary.
  TokenIndex(std::vector<std::string> ordinary, std::vector<TokenId> ends);

  [[nodiscard]] bool is_end(TokenId id) const;
  [[nodiscard]] std::string_view bytes(TokenId id) const;

  std::vector<std::string> tokens;
  std::vector<TokenId> end_ids;
  // The bytes that are tokens by themselves. Rules use no others, so any text can be finished.
  ByteSet single_bytes;
  std::vector<bool> is_plain;
  TokenTrie plain;
  TokenTrie others;
  std::size_t longest = 0;
};

}  // namespace kogia
