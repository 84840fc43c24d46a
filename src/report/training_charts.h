#pragma once

#include <span>

#include "io/config/model_config.h"
#include "kogia/train.h"
#include "report/page.h"

namespace kogia {

// The sections on losses, experts and the indexer, each only if the run has such figures. Their
// size does not grow with the steps.
void add_training_charts(Page& page, std::span<const TrainingStep> steps, const ModelConfig& config,
                         Method method);

}  // namespace kogia
