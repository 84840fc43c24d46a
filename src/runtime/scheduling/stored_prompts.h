#pragma once

#include <cstdint>
#include <unordered_map>

#include "runtime/scheduling/reuse_points.h"

namespace kogia {

// Hashes of what this process has put in the disk cache. That matches fixed blocks, which
// ReusePoints says are not safe. So a new prompt gets these blocks only if it goes on from a whole
// earlier prompt or reply.
class StoredPrompts {
 public:
  struct Match {
    Size known = 0;     // the end of its last block that this process has read
    Size reusable = 0;  // tokens that it may take from the disk
  };

  // `read` tokens of the text have been computed.
  void add(const ReusePoints& points, Size read);
  [[nodiscard]] Match match(std::span<const TokenId> prompt) const;

 private:
  // By the hash of a start of a text, how much of that is reusable: 0 for the end of a block.
  std::unordered_map<std::uint64_t, Size> starts_;
};

}  // namespace kogia
