#pragma once

// One rank's part of a model in training: all of it, if there is only one rank.

#include "model/objective.h"
#include "train/frozen_models.h"
#include "train/optimizers/owners.h"
#include "train/training_gpu.h"

namespace kogia {

struct StepOutcome {
  Measurements measured;
  GradientNorms norms;
};

// Memory that is saved, or that rank 0 fills at the start.
struct HeldBlock {
  static constexpr int every_rank = -1;

  std::byte* data;  // null on the ranks that do not hold it
  Size bytes;
  int holder;
};

// The name of the first loss that is not finite, or nothing.
std::string_view non_finite_loss(const Measurements& measured);

class Replica {
 public:
  // The weights come from `start`, or from the record's seed if that is null. `ranks` is null for a
  // run in one process.
  Replica(Ranks* ranks, const RunRecord& record, const OptimizerRecipe& settings, Checkpoint* start,
          int threads, const ProgressCallback& progress = ignore_progress);

  // All ranks call these together, and get the same result, which is the whole batch's.

  // For a GPU, before any step: as TrainingGpu's, for the rank with the least room.
  GpuFit fit(const Objective& objective, StepSize size, Size wanted_tokens);
  // The weights are of no use afterwards if a loss or a norm is not finite.
  StepOutcome step(std::span<const Excerpt> batch, const Objective& objective,
                   const OptimizerUpdate& update);
  Measurements evaluate(std::span<const Excerpt> batch, const Objective& objective,
                        bool of_reference = false);
  // The first parameter whose values, or gradients, are not finite. Null if there is none.
  const Parameter* first_non_finite(bool gradients);

  // The same list on every rank: the parameters, the optimizer's state, and hash routers' tables.
  [[nodiscard]] std::span<const HeldBlock> blocks() const { return blocks_; }
  // A GPU works on copies of them. The first of these brings the host's up to date, perhaps without
  // the optimizer's state, and the second follows a change to them.
  void fetch_blocks(bool with_state);
  void note_change() { host_is_newer_ = true; }

  [[nodiscard]] const CpuBackend& cpu() const { return cpu_; }
  // Null on the CPU.
  [[nodiscard]] TrainingGpu* gpu() const { return gpu_.get(); }
  // What decides the rounding of a step's sums, in under 16 characters.
  [[nodiscard]] std::string_view numerics() const;
  [[nodiscard]] const Parameters& parameters() const { return *parameters_; }
  [[nodiscard]] const FrozenModels& frozen() const { return frozen_; }
  [[nodiscard]] bool holds_all_experts() const;
  [[nodiscard]] const Transformer& model() const { return model_; }

 private:
  [[nodiscard]] std::vector<Trainable> trainables() const;
  [[nodiscard]] std::unique_ptr<TrainingGpu> open_gpu(const RunRecord& record, OptimizerKind method,
                                                      const ProgressCallback& progress);
  [[nodiscard]] Backend& backend() { return gpu_ ? static_cast<Backend&>(gpu_->backend()) : cpu_; }
  // Also sends the GPU what the host has changed.
  [[nodiscard]] Objective prepare(Objective objective);
  using Ranges = std::vector<std::span<std::byte>>;
  [[nodiscard]] Ranges ranges_of(float* FloatView::*part,
                                 const std::function<bool(const Parameter&)>& wanted = {}) const;
  [[nodiscard]] Ranges ranges_of_blocks() const;
  // These two pass through the host.
  void sum_gradients();
  void share_weights();
  // Both add in the ranks' order, so all get the same bits.
  void sum_over_ranks(std::span<double> values) const;
  [[nodiscard]] Measurements summed(Measurements own) const;

  Ranks* ranks_;
  FinetuneRecipe finetune_;
  CpuBackend cpu_;
  FrozenModels frozen_;
  ModelConfig config_;
  std::unique_ptr<Parameters> parameters_;
  Transformer model_;
  Owners owners_;
  std::unique_ptr<TrainingGpu> gpu_;
  Optimizer optimizer_;
  std::vector<HeldBlock> blocks_;
  GpuFit fit_;
  bool host_is_newer_ = true;
  bool host_has_weights_ = true;  // as they are now
  bool host_has_state_ = true;
};

}  // namespace kogia
