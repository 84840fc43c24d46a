#pragma once

// A block for each row. The jobs of the same names in backward.h have the formulas.

#include "backend/cuda/jobs/activations.h"

namespace kogia::cuda {

struct LossJob {
  Activations logits;
  Activations dlogits;  // or empty
  Activations others;   // a teacher's logits if there is one, or for a draft the model's
  const int* targets;
  const float* weights;
  float* losses;
};

struct DraftLossJob {
  LossJob rows;
  Activations confidence;
  Activations dconfidence;
  float of_target;
  float of_distance;
  float weight;
  char spare[4] = {};
};

#define KOGIA_LOSS_KERNELS(X)                         \
  X(token_loss, LossJob, most_threads, 2, token_loss) \
  X(draft_loss, DraftLossJob, most_threads, 1, draft_loss)

}  // namespace kogia::cuda
