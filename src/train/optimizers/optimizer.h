#pragma once

// One update of all weights from their gradients.

#include <functional>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "backend/backward.h"
#include "base/fs/mapping.h"
#include "io/weight_source.h"
#include "train/recipe/recipe.h"

namespace kogia {

// A contiguous matrix, or a vector as one row. A router's bias has no gradient.
struct Trainable {
  WeightId id;
  FloatView values;
  bool owned = true;  // otherwise another rank updates it; every rank steers the routers' biases
};

OptimizerKind method_for(const Trainable& weight, OptimizerKind wanted);
// Of its moments.
Size moment_bytes(const Trainable& weight, OptimizerKind wanted);

struct OptimizerUpdate {
  double learning_rate = 0;
  double indexer_learning_rate = 0;
  double bias_rate = 0;  // of the routers' biases
  bool moves_model = true;
  bool moves_indexer = true;

  bool operator==(const OptimizerUpdate&) const = default;
};

// Before clipping.
struct GradientNorms {
  double model = 0;
  double indexer = 0;

  [[nodiscard]] bool finite() const;
};

class Optimizer {
 public:
  struct Moments {
    std::byte* data;  // null unless the weight is owned
    Size bytes;
  };
  // Replaces this rank's sums with those of all ranks.
  using SumOverRanks = std::function<void(std::span<double>)>;

  // The rates come with each step, and not from `settings`.
  Optimizer(Backend& backend, std::span<const Trainable> weights, const OptimizerRecipe& settings);

  // Queues the work that moves the weights and zeroes all gradients. If a norm is not finite,
  // neither of these two changes anything.
  void start(const OptimizerUpdate& update, const SumOverRanks& sum_over_ranks = {});
  // Waits for that, and steers the host's copy of the routers' biases against
  // `measured.expert_load`.
  GradientNorms finish(const OptimizerUpdate& update, const Measurements& measured);

  // All that the optimizer remembers, to be saved or overwritten.
  [[nodiscard]] std::span<std::byte> step_counts() const;
  [[nodiscard]] std::span<const Moments> moments() const { return moments_; }  // for each weight

 private:
  [[nodiscard]] Size& steps_taken(ModelPart part) const;
  [[nodiscard]] UpdateFactors factors(ModelPart part, double rate) const;

  Backend& backend_;
  OptimizerRecipe settings_;
  std::vector<Trainable> router_biases_;
  Memory state_;
  std::vector<Moments> moments_;
  std::unique_ptr<Updater> updater_;
  std::span<double> squares_;  // of this step's gradients
};

}  // namespace kogia
