#pragma once

#include <limits>
#include <mutex>

#include "backend/cpu/cpu_backend.h"
#include "backend/cuda/device/page_heap.h"
#include "backend/cuda/moe/host_experts.h"

namespace kogia {
namespace cuda {

// Which way a piece of work goes. Tests change these, to reach every way with small models.
struct Rules {
  Size gemv_limit = 16;   // tokens that have the same bits in any batch
  Size gemm_limit = 256;  // beyond this many, dense products go through cuBLASLt, and no graph runs
  // With more tokens than this for each expert, the GPU multiplies them all.
  Size streaming_tokens = 64;
  Size wave_bytes = 128 << 20;  // of slots for streamed experts, besides the cache's
  // For each layer, that the GPU has room for.
  Size most_experts = std::numeric_limits<Size>::max();
  Size copies_per_token = 16;  // into the expert cache
  Size longest_pass = 4096;  // a longer step goes through each layer in passes of this many tokens
  Size most_unpacked = 32 << 20;       // weights, for one call of cuBLASLt
  Size fewest_head_weights = 1 << 20;  // for which a head gets a call of its own
  Size most_scores = 16 << 20;         // of the indexer, at once
  Size slice_keys = 8192;              // that one block chooses among
  bool separate_tensors = false;       // see Arena::Device
  Size processors = 0;                 // that work is planned for; 0 for the GPU's own
  bool fuses = true;                   // otherwise composite ops run their defaults
  // In training.
  Size fewest_blas_rows = 384;  // of a weight whose products go to cuBLASLt
  Size least_part_depth = 512;  // of a GEMM's sums, where they are cut into parts
  Size most_logits = 1 << 26;
};

// A thread for each value.
Shape cells(Size rows, Size cols);
// A block for each row, whose threads take about `each` values.
Shape rows_of(Size rows, Size cols, Size each, Size shared_bytes);

inline int as_int(Size value) { return static_cast<int>(value); }

// A tensor as a kernel's argument.
template <class T = float>
View<T> view(Tensor x) {
  return x.view<T>(Location::device);
}

inline Activations activations(Tensor x) {
  check_shapes("a kernel",
               x.empty() || (x.location == Location::device && x.format <= Format::bf16));
  return {x.data, x.stride, as_int(x.rows), as_int(x.cols), x.format};
}

// A thread for each eight values.
inline Shape octets(const Activations& x) { return cells(x.rows, divide_up(x.cols, 8)); }

struct IndexSizes;

}  // namespace cuda

// Plans each primitive on the host, and queues its kernels. All work is in one stream, so memory
// can be handed out again while earlier kernels have yet to use it. What the GPU does not hold
// runs on the CPU backend beside it.
class CudaBackend : public Backend, public std::enable_shared_from_this<CudaBackend> {
 public:
  explicit CudaBackend(CpuBackend& cpu, const cuda::Rules& rules = {});
  ~CudaBackend() override;

  [[nodiscard]] const cuda::Rules& rules() const { return rules_; }
  [[nodiscard]] bool is_exact() const { return precision() == Precision::exact; }
  [[nodiscard]] Size processors() const {
    return rules_.processors > 0 ? rules_.processors : device_->facts().processors;
  }
  // Through each layer, in this step.
  [[nodiscard]] Size passes() const { return passes_; }
  [[nodiscard]] CpuBackend& cpu() const { return cpu_; }
  [[nodiscard]] cuda::CudaDevice& device() const { return *device_; }
  [[nodiscard]] cuda::Queue& queue() { return queue_; }
  [[nodiscard]] cuda::Weights& weights() { return weights_; }
  [[nodiscard]] cuda::ExpertCache& experts() { return experts_; }
  [[nodiscard]] cuda::HostExperts& host_experts() { return host_experts_; }

  // Waits for the kernel only if there is a profile, so that the time goes to the right op.
  template <class Job>
  void launch(cuda::Kernel kernel, const cuda::Shape& shape, const Job& job) {
    queue_.launch(kernel, shape, job);
    if (host().profile != nullptr) queue_.finish();
  }

  // These two are in the GPU's memory, for the current scope.
  template <class T>
  T* array(Size count) {
    return reinterpret_cast<T*>(tensors_.bytes(count * Size{sizeof(T)}));
  }
  // A copy for kernels to read. One that `recurs` from step to step is sent only the first time.
  template <class T>
  const T* put(std::span<const T> values, bool recurs = false) {
    return reinterpret_cast<const T*>(put_bytes(std::as_bytes(values), recurs, tensors_));
  }

  // As Queue's, and fails if a kernel has raised the fault.
  void download(std::span<const cuda::Queue::Transfer> transfers,
                const std::function<void()>& meanwhile = {});
  // Replaces the tensors with copies on the host, after a single wait.
  void to_host(std::span<Tensor> tensors, const std::function<void()>& meanwhile = {});
  // For a kernel to raise. Steps that are queued ahead have their own, so that no other is blamed.
  [[nodiscard]] int* fault() const {
    return reinterpret_cast<int*>((is_ahead_ ? ahead_fault_ : fault_).get());
  }
  // For is_last_block(). They are 0 between kernels, so all launches share them.
  static constexpr Size most_counters = 1 << 16;
  [[nodiscard]] int* counters() const { return reinterpret_cast<int*>(counters_.get()); }

  // ---- Backend

  Arena& memory(Lifetime lifetime) override {
    return lifetime == Lifetime::scope ? tensors_ : step_tensors_;
  }
  Allocation allocate(Size bytes) override;
  [[nodiscard]] Size longest_pass() const override { return rules_.longest_pass; }
  Tensor borrow(Size rows, Size cols, Format format) override;
  Tensor from_host(Tensor x) override;
  Tensor table(Tensor x) override;
  Tensor to_host(Tensor x) override;
  void submit() override;
  void wait() override;
  [[nodiscard]] bool can_queue_ahead() const override {
    return !needed_host_ && !experts_.misses() && host().profile == nullptr;
  }
  Tensor to_host_queuing_ahead(Tensor x, const std::function<void()>& next) override;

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
  void matmul_heads(Tensor x, const HeadBlocks& blocks, Tensor out) override;
  void absorb(Tensor queries, const HeadBlocks& key_up, Tensor out) override;
  void mixing(const MixingJob& job) override;
  void read_residual(Tensor residual, Tensor pre, Tensor out) override;
  void write_residual(Tensor residual, Tensor y, const Mixing& mixing, Tensor out) override;
  void run_experts(const ExpertsJob& job) override;
  void combine(Tensor results, Tensor slots, Tensor weights, Tensor out) override;
  void norm(const NormJob& job) override;
  void rope_table(const Rope& rope, Size stride, const PlanTable<Place>& places,
                  const RopeTable& table) override;
  void rotate(Tensor x, const RopeTable& table) override;
  void route(const RouteJob& job) override;
  void sample(const SampleJob& job) override;
  void store(const StoreJob& job, Tensor fresh) override;

  std::optional<SublayerInput> fused_read_and_norm(Tensor residual, const Mixer& mixer,
                                                   const Norm& norm, Tensor pending) override;
  bool fused_norm_rope_store(const StoreJob& job, Tensor x, const Norm& norm,
                             const RopeTable& table) override;
  std::optional<Tensor> fused_rms_and_rotate(Tensor x, float epsilon,
                                             const RopeTable& table) override;
  std::optional<Tensor> fused_attend(const AttentionJob& job, const RopeTable& table) override;
  bool fused_norm_matmul(const Norm& norm, std::span<const Product> products) override;
  std::optional<Tensor> fused_mlp(Tensor x, const Mlp& mlp, float limit) override;
  std::optional<Tensor> fused_moe(const StepPlan& plan, Tensor x, const Moe& moe) override;
  Backward& backward() override;

 protected:
  // Leaves the scores of some tokens' keys in `scores`.
  using KeyScorer =
      std::function<void(Interval tokens, const cuda::IndexSizes& sizes,
                         const cuda::IndexScores& scores, const cuda::CandidateLists& within)>;
  // For select(). A token with no more keys than `most_unscored` needs no scores.
  virtual KeyScorer key_scorer(const StepPlan& plan, const Selection& indexer, Size most_unscored,
                               bool lenient);
  [[nodiscard]] cuda::AddGatedJob gated_job(Tensor residual, const GateJob& job) const;

 private:
  void begin_step(Size tokens) override;
  void end_step() noexcept override;
  void while_waiting();
  const std::byte* put_bytes(std::span<const std::byte> bytes, bool recurs, Arena& if_large);
  void check_fault();
  void need_host();

  CpuBackend& cpu_;
  cuda::Rules rules_;
  std::shared_ptr<cuda::CudaDevice> device_;
  cuda::Queue queue_;
  Arena tensors_;
  Arena step_tensors_;
  cuda::Weights weights_;
  cuda::ExpertCache experts_;
  cuda::HostExperts host_experts_;
  std::vector<Allocation> borrowed_;  // until the next step
  Allocation fault_;                  // pinned
  Allocation ahead_fault_;
  Allocation counters_;
  std::mutex heap_mutex_;  // a sequence may end on any thread
  cuda::PageHeap heap_;
  Size passes_ = 1;
  bool is_ahead_ = false;     // while a step is being queued ahead
  bool was_ahead_ = false;    // the step before
  bool needed_host_ = false;  // since the step began
};

}  // namespace kogia
