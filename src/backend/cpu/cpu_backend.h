#pragma once

#include "backend/backend.h"
#include "backend/backward.h"
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/matmul/prefetch_tuner.h"
#include "base/fs/mapping.h"
#include "base/fs/scattered_reads.h"
#include "base/fs/streamed_reads.h"
#include "base/thread_pool.h"

namespace kogia {

constexpr Arithmetic limit_of(Precision precision) {
  return precision == Precision::exact ? Arithmetic::floats : Arithmetic::int16;
}

// Cuts each primitive into pieces for its threads, and runs one instruction set's kernels on them.
// Nothing is queued: a primitive has run when it returns.
class CpuBackend final : public Backend, public Backward {
 public:
  struct alignas(64) ThreadArena : Arena {
    Memory packed_columns;  // that `gemm` keeps from one run to the next
  };

  CpuBackend(const Kernels& instruction_set, int threads, Precision wanted);

  const Kernels& kernels;
  Arithmetic arithmetic;  // its limit
  PrefetchTuner prefetch_tuner;
  ThreadPool pool;
  std::vector<ThreadArena> scratch;  // [threads]
  Size wave_bytes = 128 << 20;  // of experts in files, run at once; a small page cache holds two

  // A matrix's rows are shared out among the NUMA nodes, this many to each.
  [[nodiscard]] Size slab_rows(Size rows) const {
    return round_up(divide_up(rows, pool.nodes()), kernels.panel_rows);
  }
  // For primitives whose pieces each repeat some work, and so are no more than the threads need.
  [[nodiscard]] Size wanted_pieces() const {
    return pool.threads() == 1 ? 1 : Size{4} * pool.threads();
  }

  // Calls work(begin, end, scratch) on runs of pieces. `cost` is the whole job's, in values
  // touched: a small job stays on this thread, as waking the others would take longer.
  template <class Work>
  void for_runs(Size pieces, Size cost, const Work& work) {
    constexpr Size least_shared_cost = 40'000;
    const auto run = [&](Size begin, Size end, int thread) {
      const Arena::Scope scope(scratch[thread]);
      work(begin, end, static_cast<Arena&>(scratch[thread]));
    };
    if (cost < least_shared_cost) return run(0, pieces, 0);
    if (host().profile != nullptr) host().profile->count_barrier(pieces, cost);
    pool.for_runs(pieces, run);
  }

  // Calls work(row) for rows that cost `row_cost` each.
  template <class Work>
  void for_rows(Size rows, Size row_cost, const Work& work) {
    for_runs(rows, rows * row_cost, [&](Size begin, Size end, Arena& /*own*/) {
      for (Size row = begin; row < end; ++row) work(row);
    });
  }

  // Adds up what work(begin, end, sums, scratch) adds to `sums` for blocks of rows. The blocks and
  // their order are fixed, so the bits do not depend on the threads.
  template <class Work>
  std::span<float> sum_over_rows(Size rows, Size row_cost, Size width, const Work& work) {
    constexpr Size block = 32;
    const FloatView sums = arena().zeros(divide_up(rows, block) + 1, round_up(width, padding));
    for_runs(sums.rows - 1, rows * row_cost, [&](Size begin, Size end, Arena& own) {
      for (Size i = begin; i < end; ++i) {
        const Arena::Scope scope(own);
        work(i * block, std::min(rows, (i + 1) * block), sums.row(i + 1), own);
      }
    });
    for (Size i = 1; i < sums.rows; ++i) kernels.add_scaled(sums.row(i), 1, width, sums.data);
    return {sums.data, static_cast<std::size_t>(width)};
  }

  // Starts reading what is still in files, and returns without waiting.
  void read_experts_ahead(std::span<const Expert* const> experts);
  // Fills the rows of `results` at the slots of some of the job's experts, which come in rising
  // order. It needs only the job's x, experts and limit.
  void run_some_experts(const ExpertsJob& job, const Slots& slots,
                        std::span<const Expert* const> some, Arithmetic limit, FloatView results);
  // log softmax(logits)[target] for each row, in the arena. NaN unless the whole row is finite.
  std::span<const float> log_probabilities(FloatView logits, std::span<const TokenId> targets);

  // ---- Backend

  Arena& memory(Lifetime lifetime) override {
    return lifetime == Lifetime::scope ? arena() : host().step_arena;
  }
  Allocation allocate(Size bytes) override;
  Tensor from_host(Tensor x) override { return x; }
  Tensor table(Tensor x) override { return x; }
  Tensor to_host(Tensor x) override { return x; }

  void attend(const AttentionJob& job) override;
  void compress(const CompressJob& job) override;
  void copy(Tensor from, Tensor to) override;
  void gather(Tensor from, Tensor rows, Tensor to) override;
  void add(Tensor x, Tensor y, Tensor out) override;
  void scale(Tensor x, float factor) override;
  void swiglu(Tensor gate, Tensor up, float limit, Tensor out) override;
  void embed(const StepPlan& plan, const Weight& table, const PlanTable<TokenId>& ids,
             AddedPositions positions, Tensor out) override;
  void expect_rows(const Weight& table, std::span<const std::int32_t> rows) override;
  void look_up(const Weight& table, std::span<const std::int32_t> rows, Tensor out) override;
  void add_gated(const GateJob& job) override;
  Tensor select(const StepPlan& plan, const Selection& indexer, Size top_k, bool lenient) override;
  void matmul(std::span<const Product> products, std::string_view name) override;
  void add_product(const Product& product, std::string_view name) override;
  void matmul_heads(Tensor x, const HeadBlocks& blocks, Tensor out) override;
  void absorb(Tensor queries, const HeadBlocks& key_up, Tensor out) override;
  void mixing(const MixingJob& job) override;
  void read_residual(Tensor residual, Tensor pre, Tensor out) override;
  void write_residual(Tensor residual, Tensor y, const Mixing& mixing, Tensor out) override;
  void expect_experts(std::span<const Expert> experts, Size routes) override;
  void run_experts(const ExpertsJob& job) override;
  void combine(Tensor results, Tensor slots, Tensor weights, Tensor out) override;
  void norm(const NormJob& job) override;
  void rope_table(const Rope& rope, Size stride, const PlanTable<Place>& places,
                  const RopeTable& table) override;
  void rotate(Tensor x, const RopeTable& table) override;
  void route(const RouteJob& job) override;
  void sample(const SampleJob& job) override;
  void store(const StoreJob& job, Tensor fresh) override;
  Backward& backward() override { return *this; }

  // ---- Backward

  Arena& gradient_memory() override { return gradients_; }
  void clear(std::span<const Tensor> tensors) override;
  void add_squares(Tensor x, double& sum) override;
  std::unique_ptr<Updater> make_updater(std::vector<UpdatedWeight> weights) override;
  void attend_backward(const AttentionJob& job) override;
  void compress_backward(const StepPlan& plan, const CompressJob& job) override;
  void bias_backward(Tensor x, Tensor bias) override;
  void swiglu_backward(Tensor gate, Tensor up, float limit) override;
  void embed_backward(const Weight& table, const PlanTable<TokenId>& ids, Tensor out) override;
  void add_gated_backward(const GateJob& job) override;
  void matmul_backward(std::span<const Product> products) override;
  void matmul_heads_backward(Tensor x, const HeadBlocks& blocks, Tensor out) override;
  void absorb_backward(Tensor queries, const HeadBlocks& key_up, Tensor out) override;
  void mixing_backward(const MixingJob& job) override;
  void read_residual_backward(Tensor residual, Tensor pre, Tensor out) override;
  void write_residual_backward(Tensor residual, Tensor y, const Mixing& mixing) override;
  void dispatch_backward(Tensor x, Tensor slots, Tensor sent) override;
  void combine_backward(Tensor results, Tensor slots, Tensor weights, Tensor out) override;
  void norm_backward(const NormJob& job) override;
  void rotate_backward(Tensor x, const RopeTable& table) override;
  void route_backward(const RouteJob& job) override;
  void token_loss(const TokenLossJob& job) override;
  void draft_loss(const DraftLossJob& job, float weight, double& sum) override;
  void balance_loss(const StepPlan& plan, const RouteJob& job,
                    const TrainContext& context) override;
  void indexer_loss(const AttentionJob& job, const Entries& source,
                    const TrainContext& context) override;
  FloatView attention_weights(const AttentionJob& job, const Entries& source, Size token) override;
  std::span<const float> index_scores(const StepPlan& plan, const Selection& indexer,
                                      Size token) override;

 private:
  void begin_step(Size tokens) override;
  // How far reading runs ahead of computing.
  [[nodiscard]] Size lead_bytes() const { return std::max(2 * wave_bytes, spare_cache_bytes_); }

  Arena gradients_{false};
  PageReader reader_;
  ScatteredReader row_reader_;
  Size spare_cache_bytes_ = 0;  // of the page cache, as of the last long pass
};

}  // namespace kogia
