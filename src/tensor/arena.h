#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include "tensor/view.h"

namespace kogia {

using Allocation = std::shared_ptr<std::byte>;

// A stack of scratch memory. It keeps what it has grown to, so a repeated step allocates nothing.
class Arena {
 public:
  // Frees, at its end, all that was taken since its start.
  class Scope {
   public:
    explicit Scope(Arena& arena)
        : arena_(arena), block_(arena.block_), used_(block_ < 0 ? 0 : arena.blocks_[block_].used) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { arena_.rewind(block_, used_); }

   private:
    Arena& arena_;
    Size block_;
    Size used_;
  };

  // Memory that the host cannot touch, so only bytes() may be called.
  struct Device {
    std::function<Allocation(Size bytes)> allocate;
    Size alignment = 0;
    // Each request gets an allocation of its own until clear(), whose bounds a sanitizer can check.
    bool separate = false;
  };

  Arena() = default;
  explicit Arena(Device device) : device_(std::move(device)), guarded_(false) {}
  // Without guards, AddressSanitizer lets memory be used after its scope.
  explicit Arena(bool guarded) : guarded_(guarded) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  // Makes room for that much more in one piece.
  void reserve(Size bytes);
  // Gives all memory back. Only outside any scope.
  void clear();
  // Gives back the blocks of which nothing is taken.
  void trim();

  // For a device's arena, outside any scope: the most that `work` takes at a time, in one block. It
  // gets addresses with no memory behind them.
  Size measure(const std::function<void()>& work);

  // Aligned to a cache line at least, and not cleared.
  std::byte* bytes(Size count);

  template <class T>
  std::span<T> array(Size count) {
    static_assert(std::is_trivially_destructible_v<T>);
    // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer
    T* const first = reinterpret_cast<T*>(bytes(count * Size{sizeof(T)}));
    std::uninitialized_default_construct_n(first, count);
    return {first, static_cast<std::size_t>(count)};
  }

  template <class T = float>
  View<T> matrix(Size rows, Size cols) {
    return {array<T>(rows * cols).data(), rows, cols, cols};
  }

  template <class T = float>
  View<T> zeros(Size rows, Size cols) {
    const View<T> result = matrix<T>(rows, cols);
    std::fill_n(result.data, rows * cols, T{});
    return result;
  }

 private:
  void rewind(Size block, Size used);
  void insert_block(Size bytes);

  struct Block {
    Allocation memory;
    Size size = 0;
    Size used = 0;
  };

  Device device_;
  std::vector<Block> blocks_;
  bool guarded_ = true;
  Size block_ = -1;
  Size peak_ = 0;  // of any block's use
};

}  // namespace kogia
