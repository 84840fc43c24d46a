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
  const auto has_room = [&](Size index) {
    return index >= 0 && index < std::ssize(blocks_) &&
           blocks_[index].used + needed <= blocks_[index].memory.size();
  };
  if (!has_room(block_)) {
    // Smaller blocks stay, since gradients are used after their scope has ended.
    if (!has_room(block_ + 1)) {
      const auto size = static_cast<Size>(std::bit_ceil<std::uint64_t>(needed));
      blocks_.insert(blocks_.begin() + (block_ + 1), Block{Memory(std::max(size, smallest_block))});
    }
    ++block_;
  }
  Block& block = blocks_[block_];
  std::byte* const start = block.memory.data() + block.used;
  block.used += needed;
  if (guarded_) forbid(start + count, needed - count);
  return start;
}

void Arena::rewind(Size block, Size used) {
  for (Size i = std::max<Size>(block, 0); i <= block_; ++i) {
    const Size kept = i == block ? used : 0;
    allow(blocks_[i].memory.data() + kept, blocks_[i].used - kept);
    blocks_[i].used = kept;
  }
  block_ = block;
}

Arena::~Arena() { rewind(-1, 0); }

}  // namespace kogia
