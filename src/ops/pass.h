#pragma once

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "base/thread_pool.h"
#include "cache/sequence_cache.h"
#include "gpu/gpu.h"
#include "kernels/kernels.h"
#include "kogia/error.h"
#include "kogia/precision.h"
#include "ops/profile.h"
#include "ops/tape.h"
#include "ops/train_context.h"

namespace kogia {

class Observer;

// What ops run on.
struct Device {
  Device(const Kernels& instruction_set, int threads, Precision wanted)
      : kernels(instruction_set), precision(wanted), pool(threads), scratch(pool.threads()) {}

  struct alignas(64) ThreadArena : Arena {};

  // A matrix's rows are shared out among the NUMA nodes, this many to each.
  [[nodiscard]] Size slab_rows(Size rows) const {
    return round_up(divide_up(rows, pool.nodes()), kernels.panel_rows);
  }

  const Kernels& kernels;
  const Precision precision;
  ThreadPool pool;
  Arena activations;
  Arena gradients{false};
  std::vector<ThreadArena> scratch;
  std::shared_ptr<gpu::Gpu> gpu;  // with one, passes run there
  Profile* profile = nullptr;
  Size wave_bytes = 128 << 20;  // of experts, read from files at once; a small page cache holds two
  // For whoever loads a model from files. The first fails if they have changed, and comes after
  // they are read and before the result is used.
  std::function<void()> check_files = [] {};
  std::function<void(const Weight&)> refuse_nan = [](const Weight& /*weight*/) {
    throw Error("a weight is not finite: it holds NaN");
  };
};

// The next `length` tokens of one sequence. A batch is any list of these, so prefill, decode and
// both at once are the same call.
struct Segment {
  SequenceCache* cache = nullptr;  // in training there is none, and so no past
  Size length = 0;
  Size drafts = 0;  // the last of them, which the sequence may not keep
  Size wanted = 0;  // the last of them, whose streams are needed after the last layer
  Size ahead = 0;   // tokens between the cache's end and these, which another pass stores

  [[nodiscard]] Size start() const { return cache != nullptr ? cache->length() + ahead : 0; }
};

// Where a row of the batch belongs.
struct Place {
  Size segment = 0;
  Size index = 0;  // among its sequence's rows: for tokens, the position
};

// The blocks of `stride` tokens that the segments complete.
std::span<const Place> blocks_of(Arena& arena, std::span<const Segment> segments, Size stride);

struct ExpertParallelGroup;

// A stream as one pass sees it: each sequence's past and its rows of this batch.
struct Rows {
  struct PageTable {
    std::byte* const* pages = nullptr;
    Size first = 0;
    Size first_fresh = 0;  // its first row in `fresh`
  };

  Stream stream;
  std::uint32_t page_rows = 0;
  Size row_bytes = 0;
  const PageTable* tables = nullptr;  // [segments]
  Tensor fresh{};                     // only without a cache, when these are all the rows

  [[nodiscard]] bool empty() const { return tables == nullptr; }
  [[nodiscard]] float* grad_row(Place place) const {
    return fresh.grad_row(tables[place.segment].first_fresh + place.index);
  }

  [[nodiscard]] std::byte* row(Place place) const {
    const auto index = static_cast<std::uint32_t>(place.index);  // for the quicker division
    const PageTable& table = tables[place.segment];
    return table.pages[index / page_rows - table.first] + index % page_rows * row_bytes;
  }
};

// One forward call over one batch. Its tensors last until the scope that they were made in ends.
class Pass {
 public:
  // Frees the tensors made during its life, or on a tape only their gradients.
  class Scope {
   public:
    explicit Scope(Pass& pass);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Pass& pass_;
    Arena::Scope memory_;
    gpu::Stack::Scope gpu_memory_;
    std::size_t first_gradient_;
  };

  Pass(Device& device, std::span<const Segment> segments, std::span<const TokenId> ids,
       const TrainContext* train_context = nullptr, const ExpertParallelGroup* ep_group = nullptr);

  [[nodiscard]] Device& device() const { return device_; }
  // Unless this is null, the pass's tensors are in that GPU's memory, and its arena is only for
  // what the host plans with.
  [[nodiscard]] gpu::Gpu* gpu() const { return gpu_; }
  // The same batch, for the host's share of an op.
  [[nodiscard]] Pass on_host() const { return {*this, nullptr}; }
  // The same values as one of the pass's tensors, or where the host can read them. On the host,
  // both are x itself.
  Tensor from_host(Tensor x);
  Tensor to_host(Tensor x);
  [[nodiscard]] const Kernels& kernels() const { return device_.kernels; }
  [[nodiscard]] Precision precision() const { return device_.precision; }
  [[nodiscard]] int threads() const { return device_.pool.threads(); }
  // For ops whose pieces each repeat some work, and so are no more than the threads need.
  [[nodiscard]] Size wanted_pieces() const { return threads() == 1 ? 1 : Size{4} * threads(); }
  [[nodiscard]] Arena& arena() const { return device_.activations; }
  [[nodiscard]] Scope scope() { return Scope(*this); }
  // For an op's own working memory, which no tape keeps.
  [[nodiscard]] Arena::Scope temporaries() const { return Arena::Scope(arena()); }

  // Until its end, the time counts for this op in the device's profile, if it has one.
  [[nodiscard]] Profile::Scope timed(std::string_view op, const Effort& effort = {},
                                     std::string_view format = {}) const {
    return {device_.profile, op, format, effort};
  }

  Tensor tensor(Size rows, Size cols);
  // Room for a result that takes x's place. A tape keeps x's values, and only the gradient is
  // shared.
  [[nodiscard]] Tensor overwrite(Tensor x) const;

  [[nodiscard]] std::span<const Segment> segments() const { return segments_; }
  [[nodiscard]] std::span<const TokenId> ids() const { return ids_; }
  [[nodiscard]] std::span<const Place> tokens() const { return tokens_; }
  [[nodiscard]] std::span<const Place> blocks(Size stride) const {
    return blocks_of(arena(), segments_, stride);
  }
  // Null unless other ranks run the rest of the batch.
  [[nodiscard]] const ExpertParallelGroup* ep_group() const { return ep_group_; }

  // An op that waits for another rank or device leaves its end for later, so that the next ops run
  // meanwhile. Those that add a sublayer's results together call settle() first.
  void defer(std::function<void()> rest) { deferred_ = std::move(rest); }
  void settle() {
    if (deferred_) std::exchange(deferred_, {})();
  }

  // Stores one row for each of blocks(stream.stride), rounded to the stream's format.
  Rows extend(const Stream& stream, Tensor fresh);

  // Null unless someone looks inside the pass.
  [[nodiscard]] Observer* observer() const { return observer_; }
  void set_observer(Observer* observer) { observer_ = observer; }

  // Null outside training.
  [[nodiscard]] const TrainContext* train_context() const { return train_context_; }
  [[nodiscard]] bool has_tape() const { return tape_ != nullptr; }

  // Keeps an op's backward step, if there is a tape.
  template <class Step>
  void record(Step step) {
    if (tape_ != nullptr) tape_->steps.emplace_back(std::move(step));
  }
  // For a step that adds a loss and measures it. It runs exactly once, in the backward pass if
  // there is one, so recomputation counts nothing twice.
  template <class Step>
  void record_loss(Step step) {
    if (tape_ != nullptr) return record(std::move(step));
    if (train_context_ != nullptr && !provisional_) step();
  }
  // Runs `forward` on a tape of its own and then that tape backwards, and frees all they took.
  void learn(const std::function<void()>& forward);
  // layer(x), in x's place, keeping only x. The backward pass runs it again.
  Tensor recomputed(Tensor x, const std::function<Tensor(Tensor)>& layer);

  // Calls work(begin, end, scratch) on runs of pieces. `cost` is the whole job's, in values
  // touched: a small job stays on this thread, as waking the others would take longer.
  template <class Work>
  void for_runs(Size pieces, Size cost, const Work& work) const {
    const auto run = [&](Size begin, Size end, int thread) {
      const Arena::Scope scope(device_.scratch[thread]);
      work(begin, end, static_cast<Arena&>(device_.scratch[thread]));
    };
    if (cost < least_shared_cost) return run(0, pieces, 0);
    if (device_.profile != nullptr) device_.profile->count_barrier(pieces, cost);
    device_.pool.for_runs(pieces, run);
  }

  // Calls work(row) for rows that cost `row_cost` each.
  template <class Work>
  void for_rows(Size rows, Size row_cost, const Work& work) const {
    for_runs(rows, rows * row_cost, [&](Size begin, Size end, Arena& /*scratch*/) {
      for (Size row = begin; row < end; ++row) work(row);
    });
  }

  // Adds up what work(begin, end, sums, scratch) adds to `sums` for blocks of rows. The blocks and
  // their order are fixed, so the bits do not depend on the threads.
  template <class Work>
  std::span<float> sum_over_rows(Size rows, Size row_cost, Size width, const Work& work) const {
    constexpr Size block = 32;
    const Tensor sums = arena().zeros(divide_up(rows, block) + 1, round_up(width, padding));
    for_runs(sums.rows - 1, rows * row_cost, [&](Size begin, Size end, Arena& scratch) {
      for (Size i = begin; i < end; ++i) {
        const Arena::Scope scope(scratch);
        work(i * block, std::min(rows, (i + 1) * block), sums.row(i + 1), scratch);
      }
    });
    for (Size i = 1; i < sums.rows; ++i) kernels().add_scaled(sums.row(i), 1, width, sums.data);
    return {sums.data, static_cast<std::size_t>(width)};
  }

 private:
  static constexpr Size least_shared_cost = 40'000;

  Pass(const Pass& batch, gpu::Gpu* gpu);

  void clear(std::span<const std::span<float>> gradients) const;
  Rows without_cache(const Stream& stream, Tensor fresh) const;

  Device& device_;
  gpu::Gpu* gpu_;
  gpu::Gpu::Use gpu_use_;
  Arena::Scope scope_;
  std::span<const Segment> segments_;
  std::span<const TokenId> ids_;
  std::span<const Place> tokens_;
  const TrainContext* train_context_;
  const ExpertParallelGroup* ep_group_;
  std::function<void()> deferred_;
  Observer* observer_ = nullptr;
  Tape* tape_ = nullptr;
  bool provisional_ = false;  // this forward pass will be run again
};

}  // namespace kogia
