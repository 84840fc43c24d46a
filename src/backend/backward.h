#pragma once

#include "backend/attention.h"
#include "backend/engram.h"
#include "backend/moe.h"
#include "backend/train_context.h"
#include "backend/updater.h"

namespace kogia {

constexpr TokenId no_target = -1;

// A row for each token. The loss is Σ weights · losses.
struct TokenLossJob {
  Tensor logits{};
  std::span<const TokenId> targets;  // may be `no_target`
  std::span<const float> weights;
  std::span<float> losses;  // gets them
  // If set, a row's loss is KL(softmax(logits) ‖ softmax(these)) instead of its cross-entropy.
  Tensor teacher_logits{};
};

// A row for each draft.
struct DraftLossJob {
  static constexpr float of_target = 0.1F;
  static constexpr float of_distance = 0.9F;

  Tensor logits;
  Tensor confidence;  // [rows, 1]
  Tensor model_logits;
  std::span<const TokenId> targets{};
  std::span<const float> shares{};
};

// The primitives that only training needs. Each `_backward` takes the arguments of its forward
// primitive, and adds the result's gradient on to the inputs and the trainable weights. Where the
// result took an input's place, the two share a gradient, which is replaced. Whatever they give to
// the host is there after the next Backend::wait().
class Backward {
 public:
  using Take = std::function<void(Tensor on_host)>;
  using FusedStep = std::function<void()>;

  Backward() = default;
  Backward(const Backward&) = delete;
  Backward& operator=(const Backward&) = delete;
  virtual ~Backward() = default;

  virtual Arena& gradient_memory() = 0;
  // Fills contiguous tensors with zeros.
  virtual void clear(std::span<const Tensor> tensors) = 0;
  virtual void add_squares(Tensor x, double& sum) = 0;
  // Hands the host the values that contiguous x has now.
  virtual void report(Tensor x, const Take& take) { take(x); }
  // After a failure: forgets all that has yet to be given to the host.
  virtual void drop_reports() noexcept {}
  virtual std::unique_ptr<Updater> make_updater(std::vector<UpdatedWeight> weights) = 0;

  virtual void attend_backward(const AttentionJob& job) = 0;
  virtual void compress_backward(const StepPlan& plan, const CompressJob& job) = 0;
  virtual void bias_backward(Tensor x, Tensor bias) = 0;
  virtual void swiglu_backward(Tensor gate, Tensor up, float limit) = 0;
  virtual void embed_backward(const Weight& table, const PlanTable<TokenId>& ids, Tensor out) = 0;
  virtual void add_gated_backward(const GateJob& job) = 0;
  virtual void matmul_backward(std::span<const Product> products) = 0;
  virtual void matmul_heads_backward(Tensor x, const HeadBlocks& blocks, Tensor out) = 0;
  virtual void absorb_backward(Tensor queries, const HeadBlocks& key_up, Tensor out) = 0;
  virtual void mixing_backward(const MixingJob& job) = 0;
  virtual void read_residual_backward(Tensor residual, Tensor pre, Tensor out) = 0;
  virtual void write_residual_backward(Tensor residual, Tensor y, const Mixing& mixing) = 0;
  // For a gather that sent row t of x to the rows slots[t, ·].
  virtual void dispatch_backward(Tensor x, Tensor slots, Tensor sent) = 0;
  virtual void combine_backward(Tensor results, Tensor slots, Tensor weights, Tensor out) = 0;
  virtual void norm_backward(const NormJob& job) = 0;
  // Rotating the values back, for the ops before this one, saves keeping a copy of them.
  virtual void rotate_backward(Tensor x, const RopeTable& table) = 0;
  virtual void route_backward(const RouteJob& job) = 0;

  // ---- Composite ops, for a backend that fuses them in training. Each gives its backward step.

  [[nodiscard]] virtual bool fuses() const { return false; }
  // The mixing, its read of the residual, and the norm.
  virtual FusedStep fused_read(const MixingJob& /*job*/, const Norm& /*norm*/, Tensor /*out*/) {
    return {};
  }
  virtual FusedStep fused_experts(const ExpertsJob& /*job*/) { return {}; }

  // ---- Losses. Each adds its gradient to those of its inputs that have one.

  // That exist at a time.
  [[nodiscard]] virtual Size most_logits() const { return 1 << 20; }
  virtual void token_loss(const TokenLossJob& job) = 0;
  // Adds each row's loss times its share to `sum`. The gradient is `weight` times the sum's.
  virtual void draft_loss(const DraftLossJob& job, float weight, double& sum) = 0;
  // These add to the context's measurements.
  virtual void balance_loss(const StepPlan& plan, const RouteJob& job,
                            const TrainContext& context) = 0;
  virtual void indexer_loss(const AttentionJob& job, const Entries& source,
                            const TrainContext& context) = 0;

  // ---- What the forward pass does not keep, made again for an observer, on the host.

  // One token's softmax over a source: [heads, the entries that it sees].
  virtual FloatView attention_weights(const AttentionJob& job, const Entries& source,
                                      Size token) = 0;
  // The indexer's score of every row that one token sees.
  virtual std::span<const float> index_scores(const StepPlan& plan, const Selection& indexer,
                                              Size token) = 0;
};

}  // namespace kogia
