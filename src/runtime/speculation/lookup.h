#pragma once

#include <array>
#include <span>
#include <vector>

#include "base/integers.h"

namespace kogia {

// Finds an earlier place where a text ran as it does at its end.
class Lookup {
 public:
  static constexpr Size longest_counted = 16;

  struct Match {
    Size length = 0;  // tokens that agree, up to longest_counted; 0 for no match
    Size next = 0;    // the position of the token that followed them
  };

  // `tokens` may only grow from one call to the next.
  Match find(std::span<const TokenId> tokens);

 private:
  static constexpr std::array<Size, 2> key_lengths{3, 8};

  std::int32_t& slot(std::span<const TokenId> tokens, Size end, Size key_length);

  std::vector<std::int32_t> ends_;  // by a key's hash, where it last ended
  Size indexed_ = 0;
  Size distance_ = 0;  // back to the last match, which is followed while it holds
};

}  // namespace kogia
