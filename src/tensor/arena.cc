#include "tensor/arena.h"

#include <bit>
#include <utility>

#include "base/fs/mapping.h"

#ifdef KOGIA_SANITIZE
#include <sanitizer/asan_interface.h>
#endif

namespace kogia {
namespace {

constexpr Size cache_line = 64;

// Untouched pages cost the host nothing. A block's end that one pass skips may be touched by the
// next, so a block holds many of the tensors that it is made for.
Size host_block_for(Size bytes) {
  const Size roomy = std::clamp<Size>(16 * bytes, 64 << 20, Size{2} << 30);
  return static_cast<Size>(std::bit_ceil<std::uint64_t>(std::max(bytes, roomy)));
}
Size device_block_for(Size bytes) { return std::max<Size>(bytes + bytes / 4, 2 << 20); }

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

void Arena::insert_block(Size bytes) {
  Allocation memory;
  if (device_.allocate) {
    memory = device_.allocate(bytes);
  } else {
    const auto pages = std::make_shared<Memory>(bytes);
    memory = {pages, pages->data()};
  }
  blocks_.insert(blocks_.begin() + (block_ + 1), {std::move(memory), bytes});
}

void Arena::reserve(Size bytes) {
  if (!device_.separate && bytes > 0) insert_block(bytes);
}

void Arena::clear() {
  rewind(-1, 0);
  trim();
}

void Arena::trim() { blocks_.resize(block_ + 1); }

Size Arena::measure(const std::function<void()>& work) {
  // Each arena gets a range of its own, which no process can map.
  constexpr Size range = Size{1} << 52;
  static thread_local Size ranges = 0;
  const Allocation nowhere(Allocation(), reinterpret_cast<std::byte*>((1 + ranges++ % 64) * range));
  std::vector<Block> real = std::exchange(blocks_, {{nowhere, range}});
  const bool separate = std::exchange(device_.separate, false);
  const auto restore = [&](const void* /*self*/) {
    blocks_ = std::move(real);
    device_.separate = separate;
  };
  const std::unique_ptr<void, decltype(restore)> guard_of_blocks(this, restore);
  peak_ = 0;
  work();
  return peak_;
}

std::byte* Arena::bytes(Size count) {
  const Size alignment = std::max(device_.alignment, cache_line);  // a power of two
  const Size needed = ((count + alignment - 1) & -alignment) + (guarded_ ? guard : 0);
  const auto has_room = [&](Size index) {
    return index >= 0 && index < std::ssize(blocks_) && !device_.separate &&
           blocks_[index].used + needed <= blocks_[index].size;
  };
  if (!has_room(block_)) {
    // Smaller blocks stay, since gradients are used after their scope has ended.
    if (!has_room(block_ + 1)) {
      insert_block(device_.separate   ? std::max<Size>(count, 1)
                   : device_.allocate ? device_block_for(needed)
                                      : host_block_for(needed));
    }
    ++block_;
  }
  Block& block = blocks_[block_];
  std::byte* const start = block.memory.get() + block.used;
  block.used += needed;
  peak_ = std::max(peak_, block.used);
  if (guarded_) forbid(start + count, needed - count);
  return start;
}

void Arena::rewind(Size block, Size used) {
  for (Size i = std::max<Size>(block, 0); i <= block_; ++i) {
    const Size kept = i == block ? used : 0;
    if (guarded_) allow(blocks_[i].memory.get() + kept, blocks_[i].used - kept);
    blocks_[i].used = kept;
  }
  block_ = block;
}

Arena::~Arena() { rewind(-1, 0); }

}  // namespace kogia
