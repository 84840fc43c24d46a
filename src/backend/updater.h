#pragma once

#include <array>
#include <span>

#include "backend/update_factors.h"
#include "tensor/view.h"

namespace kogia {

// Its memory is the host's. A device works on its own copies.
struct UpdatedWeight {
  FloatView values;  // contiguous
  float* moments;    // AdamW's variances follow its means
  OptimizerKind method;
  ModelPart part = model_part;
  bool decays = true;
  float rate_factor = 1;

  [[nodiscard]] Size count() const { return values.rows * values.cols; }
  [[nodiscard]] Size moment_count() const {
    return (method == OptimizerKind::adamw ? 2 : 1) * count();
  }
};

struct UpdateRules {
  std::array<bool, model_parts> moves{};
  std::array<UpdateFactors, model_parts> factors{};  // without `clip`
  double most_norm = 0;                              // of a part's gradient; 0 for no limit
};

// A step of Newton-Schulz: X ← αX + (βA + γA²)X, with A = XXᵀ.
struct Polynomial {
  float alpha;
  float beta;
  float gamma;
};

// V4's ten. The first eight raise small singular values quickly, and the others have 1 as a stable
// point.
constexpr auto newton_schulz_steps = [] {
  std::array<Polynomial, 10> steps{};
  steps.fill({3.4445F, -4.7750F, 2.0315F});
  steps[8] = steps[9] = {2, -1.5F, 0.5F};
  return steps;
}();

// The optimizer's kernels, for one list of weights. Like any primitive, they may only be queued.
class Updater {
 public:
  Updater() = default;
  Updater(const Updater&) = delete;
  Updater& operator=(const Updater&) = delete;
  virtual ~Updater() = default;

  // Each part's sum of squares, which the host may read and change after Backend::wait().
  virtual std::span<double, model_parts> measure_gradients() = 0;
  // Clips by those sums, moves the weights, and zeroes the gradients. If a sum is not finite, it
  // changes nothing.
  virtual void update(const UpdateRules& rules) = 0;
};

}  // namespace kogia
