#pragma once

#include <memory>
#include <span>
#include <vector>

#include "cache/stream.h"

namespace kogia {

// One sequence's pages of every stream. Rows past length() mean nothing, and no page is dropped
// before advance(), so a forward pass that fails leaves the sequence as it was. A copy is a
// fork: the two share their pages until one of them writes.
class SequenceCache {
 public:
  explicit SequenceCache(std::span<const Stream> streams);

  [[nodiscard]] Size length() const { return length_; }
  [[nodiscard]] Size bytes() const;

  // Null if the page is not held.
  [[nodiscard]] std::byte* find_page(const Stream& stream, Size page) const;
  // The page, made or copied if need be, so that it is this sequence's alone.
  std::byte* own_page(const Stream& stream, Size page);

  // Accepts the rows of `tokens` more tokens, and drops the pages that are now out of reach.
  void advance(Size tokens);

 private:
  struct Pages {
    Stream stream;
    Size first = 0;
    std::vector<std::shared_ptr<std::byte[]>> held;
  };

  std::vector<Pages> streams_;
  Size length_ = 0;
};

}  // namespace kogia
