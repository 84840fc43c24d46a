#include "runtime/loading/held_weights.h"

#include "io/random_weights.h"

namespace kogia {

HeldWeights::HeldWeights(const ModelConfig& config, std::unique_ptr<WeightSource> stored,
                         const Placement& placement)
    : all_(stored ? std::move(stored)
                  : std::make_unique<RandomWeights>(config, 1, placement.working_ranks())),
      shapes_(config),
      placement_(placement),
      layers_(std::ssize(config.layers)) {}

Weight HeldWeights::find(const WeightId& id, Size rows, Size cols) {
  const bool held = placement_.holds(id);
  if (files().empty() && !held) return shapes_.find(id, rows, cols);
  Weight weight = all_->find(id, rows, cols);
  if (id.expert < 0 && id.layer < layers_) landmarks_.insert(weight.data);
  if (!held) weight.data = weight.scales.data = nullptr;
  if (!held) weight.adapter = nullptr;
  return weight;
}

}  // namespace kogia
