#include "tensor/arena.h"

#include <bit>

#ifdef KOGIA_SANITIZE
#include <sanitizer/asan_interface.h>
#endif

namespace kogia {
namespace {

constexpr Size cache_line = 64;
// Untouched pages cost nothing, and the fewer the blocks, the less is wasted at their ends.
constexpr Size smallest_block = 64 << 20;

// AddressSanitizer sees only whole blocks unless it is told about the parts.
#ifdef KOGIA_SANITIZE
constexpr Size guard = cache_line;
void allow(const std::byte* data, Size count) { __asan_unpoison_memory_region(data, count); }
void forbid(const std::byte* data, Size count) { __asan_poison_memory_region(data, count); }
#else
constexpr Size guard = 0;
void allow(const std::byte* /*data*/, Size /*count*/) {}
void forbid(const std::byte* /*data*/, Size /*count*/) {}
#endif

}  // namespace

std::byte* Arena::bytes(Size count) {
  const Size needed = round_up(count, cache_line) + guard;
  if (block_ < 0 || used_ + needed > blocks_[block_].size()) {
    // Smaller blocks stay, since gradients are used after their scope has ended.
    if (block_ + 1 == std::ssize(blocks_) || blocks_[block_ + 1].size() < needed) {
      const auto size = static_cast<Size>(std::bit_ceil<std::uint64_t>(needed));
      blocks_.emplace(blocks_.begin() + block_ + 1, std::max(size, smallest_block));
    }
    ++block_;
    used_ = 0;
  }
  std::byte* const start = blocks_[block_].data() + used_;
  used_ += needed;
  if (guarded_) forbid(start + count, needed - count);
  return start;
}

void Arena::rewind(Size block, Size used) {
  if (block_ == block && block >= 0) allow(blocks_[block].data() + used, used_ - used);
  for (Size i = std::max<Size>(block, 0); block_ != block && i <= block_; ++i) {
    const Size kept = i == block ? used : 0;
    allow(blocks_[i].data() + kept, blocks_[i].size() - kept);
  }
  block_ = block;
  used_ = used;
}

}  // namespace kogia
