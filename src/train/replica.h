#pragma once

// One rank's part of a model in training: all of it, if there is only one rank.

#include "model/objective.h"
#include "train/frozen_models.h"
#include "train/optimizers/owners.h"

namespace kogia {

struct StepOutcome {
  Measurements measured;
  GradientNorms norms;  // 0 if a loss is not finite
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

  // The weights stay as they are if a loss or a norm is not finite.
  StepOutcome step(std::span<const Excerpt> batch, const Objective& objective,
                   const OptimizerUpdate& update);
  Measurements evaluate(std::span<const Excerpt> batch, const Objective& objective,
                        bool of_reference = false);
  // The first parameter whose values, or gradients, are not finite. Null if there is none.
  const Parameter* first_non_finite(bool gradients);

  // The same list on every rank: the parameters, the optimizer's state, and hash routers' tables.
  [[nodiscard]] std::span<const HeldBlock> blocks() const { return blocks_; }

  [[nodiscard]] const CpuBackend& cpu() const { return cpu_; }
  [[nodiscard]] const Parameters& parameters() const { return *parameters_; }
  [[nodiscard]] const FrozenModels& frozen() const { return frozen_; }
  [[nodiscard]] bool holds_all_experts() const;
  [[nodiscard]] const Transformer& model() const { return model_; }

 private:
  [[nodiscard]] std::vector<Trainable> trainables() const;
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
  Optimizer optimizer_;
  std::vector<HeldBlock> blocks_;
};

}  // namespace kogia
