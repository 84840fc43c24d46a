#pragma once

#include "runtime/loading/loaded_model.h"
#include "runtime/loading/shared_weights.h"
#include "train/recipe/recipe.h"
#include "train/run/run_record.h"

namespace kogia {

// The models that a run reads and never changes, in their stored formats. Every rank opens them.
class FrozenModels {
 public:
  FrozenModels(const RunRecord& record, const FinetuneRecipe& recipe, int threads,
               const ProgressCallback& progress);

  // What the run starts from: LoRA's base, and the reference of DPO and GRPO. Null if none needs
  // it.
  [[nodiscard]] const Transformer* start() const { return start_ ? &start_->model() : nullptr; }
  [[nodiscard]] WeightSource& start_weights() { return start_weights_.value(); }
  [[nodiscard]] const Transformer* teacher() const {
    return teacher_ ? &teacher_->model() : nullptr;
  }

  // The same for all copies of their files. Empty if there are none.
  [[nodiscard]] const std::string& fingerprint() const { return fingerprint_; }
  // Fails if a file has changed.
  void check();

 private:
  std::optional<LoadedModel> start_, teacher_;
  std::optional<SharedWeights> start_weights_;
  std::string fingerprint_;
};

}  // namespace kogia
