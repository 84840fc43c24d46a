#pragma once

#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "cache/sequence_cache.h"
#include "kernels/kernels.h"
#include "kogia/precision.h"

namespace kogia {

// What ops run on.
struct Device {
  Device(const Kernels& instruction_set, int threads, Precision wanted)
      : kernels(instruction_set), precision(wanted), pool(threads), scratch(pool.threads()) {}

  struct alignas(64) ThreadArena : Arena {};

  const Kernels& kernels;
  const Precision precision;
  ThreadPool pool;
  Arena activations;
  std::vector<ThreadArena> scratch;
};

// The next `length` tokens of one sequence. A batch is any list of these, so prefill, decode and
// both at once are the same call.
struct Segment {
  SequenceCache* cache = nullptr;
  Size length = 0;
};

// Where a row of the batch belongs.
struct Place {
  Size segment = 0;
  Size index = 0;  // among its sequence's rows: for tokens, the position
};

// A stream as one pass sees it: each sequence's past and its rows of this batch.
struct Rows {
  struct PageTable {
    std::byte* const* pages = nullptr;
    Size first = 0;
  };

  Stream stream;
  std::uint32_t page_rows = 0;
  Size row_bytes = 0;
  const PageTable* tables = nullptr;  // [segments]

  [[nodiscard]] std::byte* row(Place place) const {
    const auto index = static_cast<std::uint32_t>(place.index);  // for the quicker division
    const PageTable& table = tables[place.segment];
    return table.pages[index / page_rows - table.first] + index % page_rows * row_bytes;
  }
  [[nodiscard]] Weight stored(Place place) const {
    return {stream.format, 1, stream.width, row(place)};
  }
};

// One forward call over one batch. Its tensors last until the scope that they were made in ends.
class Pass {
 public:
  Pass(Device& device, std::span<const Segment> segments, std::span<const TokenId> ids);

  [[nodiscard]] const Kernels& kernels() const { return device_.kernels; }
  [[nodiscard]] Precision precision() const { return device_.precision; }
  [[nodiscard]] int threads() const { return device_.pool.threads(); }
  [[nodiscard]] Arena& arena() const { return device_.activations; }
  [[nodiscard]] Arena::Scope scope() const { return Arena::Scope(arena()); }
  [[nodiscard]] Tensor tensor(Size rows, Size cols) const { return arena().matrix(rows, cols); }

  [[nodiscard]] std::span<const TokenId> ids() const { return ids_; }
  [[nodiscard]] std::span<const Place> tokens() const { return tokens_; }
  // The blocks of `stride` tokens that this batch completes.
  [[nodiscard]] std::span<const Place> blocks(Size stride) const;

  // Stores one row for each of blocks(stream.stride), rounded to the stream's format.
  Rows extend(const Stream& stream, Tensor fresh);

  // Calls work(begin, end, scratch) on runs of pieces. `cost` is the whole job's, in values
  // touched: a small job stays on this thread, as waking the others would take longer.
  template <class Work>
  void for_runs(Size pieces, Size cost, const Work& work) const {
    const auto run = [&](Size begin, Size end, int thread) {
      const Arena::Scope scope(device_.scratch[thread]);
      work(begin, end, static_cast<Arena&>(device_.scratch[thread]));
    };
    if (cost < least_shared_cost) return run(0, pieces, 0);
    device_.pool.for_runs(pieces, run);
  }

  // Calls work(row) for rows that cost `row_cost` each.
  template <class Work>
  void for_rows(Size rows, Size row_cost, const Work& work) const {
    for_runs(rows, rows * row_cost, [&](Size begin, Size end, Arena& /*scratch*/) {
      for (Size row = begin; row < end; ++row) work(row);
    });
  }

 private:
  static constexpr Size least_shared_cost = 40'000;

  Device& device_;
  Arena::Scope scope_;
  std::span<const Segment> segments_;
  std::span<const TokenId> ids_;
  std::span<const Place> tokens_;
};

}  // namespace kogia
