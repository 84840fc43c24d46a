#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "text/tokenizer/definition.h"

namespace kogia {

// Byte-pair encoding: the neighbours with the earliest merge are joined first, from the left.
class Bpe {
 public:
  // Memory that one thread reuses from piece to piece.
  class Workspace {
    friend class Bpe;
    struct Symbol {
      TokenId id;
      std::int32_t previous;
      std::int32_t next;
      std::int32_t rank;  // of its merge with the next symbol
    };
    std::vector<Symbol> symbols;
    std::vector<std::uint64_t> queue;  // a heap of rank × 2³² + position, least first
  };

  explicit Bpe(BpeDefinition definition);

  [[nodiscard]] const Vocabulary& vocabulary() const { return vocabulary_; }

  // The first byte of `piece` that no token stands for, not even the unknown one.
  [[nodiscard]] std::optional<char> missing_byte(std::string_view piece) const;

  // Appends the ids of a piece that has no missing byte, in O(n log n) time. It may stop early
  // once there are over `most` ids.
  void encode(std::string_view piece, Workspace& workspace, std::vector<TokenId>& ids,
              Size most = std::numeric_limits<Size>::max()) const;

 private:
  static constexpr std::int32_t none = -1;

  struct Slot {
    TokenId left = none;
    TokenId right = none;
    std::int32_t rank = none;
  };

  // Where the pair is in `slots_`, or the free slot where it belongs.
  [[nodiscard]] std::size_t slot_of(TokenId left, TokenId right) const;
  void make_symbols(std::string_view bytes, Workspace& workspace) const;
  void merge_symbols(Workspace& workspace) const;

  Vocabulary vocabulary_;
  std::array<TokenId, 256> byte_tokens_{};
  std::vector<Slot> slots_;      // open addressing, a power of two, at most half full
  std::vector<TokenId> merged_;  // by rank
  std::optional<TokenId> unknown_;
  bool fuse_unknown_;
  bool ignore_merges_;
  std::size_t window_ = 1 << 14;  // bytes that are merged at once; several times any token
};

}  // namespace kogia
