#pragma once

#include "backend/cuda/cuda_backend.h"

namespace kogia {

// Trains on a GPU, on sequences with no KV cache. At precision `fast`, activations and their
// gradients are BF16, and so is the copy of each weight that products read. Weights, their
// gradients and all sums are float32. No sum's order depends on how blocks are scheduled.
class CudaTrainBackend final : public CudaBackend, public Backward {
 public:
  CudaTrainBackend(CpuBackend& cpu, Precision precision, const cuda::Rules& rules = {});
  ~CudaTrainBackend() override;

  // ---- The GPU has copies of the host's weights, gradients and moments, at other addresses.

  // Makes room for one that is trained, and clears its gradient. Its values have yet to be sent.
  void keep_trainable(FloatView weight, bool is_multiplied);
  // These pass over what has no copy. Each range is one whole array.
  void send(std::span<const std::span<std::byte>> ranges);
  void fetch(std::span<const std::span<std::byte>> ranges);
  // What products read of a trainable weight. Null for a frozen one.
  [[nodiscard]] std::byte* product_copy(const void* values) const;

  // Plans `step` without running it, and gives the most that each arena has to hold.
  using ArenaBytes = std::array<Size, 3>;
  ArenaBytes rehearse(const std::function<void()>& step);
  void reserve(const ArenaBytes& bytes);

  // Multiplications and additions in all products and attention, since the caller set it to 0.
  double operations = 0;

  // ---- Backend

  [[nodiscard]] Format activation_format() const override { return format_; }
  void wait() override;
  void attend(const AttentionJob& job) override;
  void embed(const StepPlan& plan, const Weight& table, const PlanTable<TokenId>& ids,
             AddedPositions positions, Tensor out) override;
  void look_up(const Weight& table, std::span<const std::int32_t> rows, Tensor out) override;
  void matmul(std::span<const Product> products, std::string_view name) override;
  void add_product(const Product& product, std::string_view name) override;
  void matmul_heads(Tensor x, const HeadBlocks& blocks, Tensor out) override;
  void absorb(Tensor queries, const HeadBlocks& key_up, Tensor out) override;
  void rotate(Tensor x, const RopeTable& table) override;
  Backward& backward() override { return *this; }

  // ---- Backward

  Arena& gradient_memory() override { return gradients_; }
  void clear(std::span<const Tensor> tensors) override;
  void add_squares(Tensor x, double& sum) override;
  void report(Tensor x, const Take& take) override;
  void drop_reports() noexcept override;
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
  [[nodiscard]] bool fuses() const override { return rules().fuses; }
  FusedStep fused_read(const MixingJob& job, const Norm& norm, Tensor out) override;
  FusedStep fused_experts(const ExpertsJob& job) override;
  [[nodiscard]] Size most_logits() const override { return rules().most_logits; }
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
  KeyScorer key_scorer(const StepPlan& plan, const Selection& indexer, Size most_unscored,
                       bool lenient) override;
  // Adds `factor` times the sum of x's values to the host's.
  void report_sum(Tensor x, double factor, double& sum);

  Format format_;
  Arena gradients_;
  Arena pinned_;  // for reports
  std::optional<Arena::Scope> reported_;
  std::vector<std::pair<Tensor, Take>> reports_;
  std::unordered_map<const void*, std::byte*> product_copies_;
};

namespace cuda {

// As activations(), but empty if there is none.
inline Activations gradient_of(Tensor x) {
  return x.grad != nullptr ? activations(x.gradient()) : Activations{};
}

// For kernels whose warps take rows in turn.
struct WarpRows {
  explicit WarpRows(Size rows, Size most_blocks = 4096)
      : shape{std::min(divide_up(rows, block_warps), most_blocks), full_block} {}
  // With sums for the gradients of these vectors, on the GPU. Each of them starts an octet.
  WarpRows(CudaBackend& gpu, Size rows, std::initializer_list<FloatView> vectors);

  Shape shape;
  ColumnSums sums;
};

}  // namespace cuda
}  // namespace kogia
