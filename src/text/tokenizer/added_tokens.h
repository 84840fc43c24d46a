#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/tokenizer/definition.h"

namespace kogia {

// Finds added tokens in a text: the leftmost first, and there the longest.
class AddedTokenFinder {
 public:
  void add(AddedToken token);

  // Appends the ids of the tokens found to `ids`, and between them calls `encode_gap` to append
  // those of the other text, which is never empty.
  void encode(std::string_view text, std::vector<TokenId>& ids,
              const std::function<void(std::string_view gap)>& encode_gap) const;
  // The same, but a token must lie within one of `places`, which are views into `text`, in order.
  void encode(std::string_view text, std::span<const std::string_view> places,
              std::vector<TokenId>& ids,
              const std::function<void(std::string_view gap)>& encode_gap) const;

 private:
  [[nodiscard]] const AddedToken* longest_prefix(std::string_view text) const;

  // A trie whose root is node 0.
  std::unordered_map<std::uint64_t, std::uint64_t> children_;  // by node × 256 + byte
  std::unordered_map<std::uint64_t, AddedToken> tokens_;       // by the node where they end
  std::array<bool, 256> first_bytes_{};
};

}  // namespace kogia
