#pragma once

#include <optional>
#include <span>
#include <vector>

#include "io/config/model_config.h"
#include "kogia/train.h"

namespace kogia {

// Each expert's tokens over their mean.
std::vector<double> relative_load(std::span<const Size> tokens);

// The last step that has expert loads, or null.
const TrainingStep* last_with_loads(std::span<const TrainingStep> steps);

// The largest relative load in the layers whose router is learned, as hash routers cannot be
// balanced. MTP's layers are left out, so that models with and without it compare.
std::optional<double> busiest_expert(std::span<const std::vector<Size>> loads,
                                     const ModelConfig& config);

}  // namespace kogia
