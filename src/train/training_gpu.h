#pragma once

// A rank's GPU in training: what it holds, and how a step is cut to fit it.

#include "backend/cuda/training/train_backend.h"
#include "kogia/progress.h"
#include "model/objective.h"
#include "train/recipe/parameters.h"

namespace kogia {

// The largest step that a run will take.
struct StepSize {
  Size longest = 0;  // of its excerpts, in inputs
  Size tokens = 0;
  bool is_weighted = false;  // its excerpts have a weight for each token
};

struct GpuFit {
  Size micro_tokens = 0;
  Size fitting_layers = 0;  // as Objective's
  Size recomputed_layers = 0;
  Size bytes = 0;  // of weights, the optimizer's state and activations
};

class TrainingGpu {
 public:
  // Makes room for the parameters, and sends the frozen weights of `models`, of which the first is
  // trained. Fails, before that, if they do not fit. `most_bytes` is 0 for all that are free.
  TrainingGpu(Ranks* ranks, CpuBackend& cpu, Size most_bytes, Precision precision,
              std::span<const Parameter> parameters, Size moment_bytes,
              std::span<const Transformer* const> models, const ProgressCallback& progress,
              const cuda::Rules& rules = {});

  [[nodiscard]] CudaTrainBackend& backend() { return backend_; }
  // Operations a second in cuBLASLt's product of large BF16 matrices, as measured at the start.
  [[nodiscard]] double peak() const { return peak_; }

  // Bytes that are still to be had, and how another user of the GPU takes some, before fit().
  [[nodiscard]] Size room() const { return limit_ - held_; }
  void set_aside(Size bytes) { held_ += bytes; }

  // Chooses, and makes room for, the largest micro-batches with the least recomputation. A run that
  // has `wanted_tokens` keeps to that if it can. step(batch, objective) queues all of a step's
  // work. Fails with what would fit.
  using Step = std::function<void(std::span<const Excerpt>, const Objective&)>;
  GpuFit fit(const ModelConfig& config, Objective objective, StepSize size, Size wanted_tokens,
             const Step& step);

 private:
  void keep_frozen(const Transformer& model, const std::function<void(Size bytes)>& sent);

  CudaTrainBackend backend_;
  double peak_;
  Size limit_ = 0;
  Size held_ = 0;
};

}  // namespace kogia
