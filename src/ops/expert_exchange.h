#pragma once

#include "ops/experts.h"

namespace kogia {

// run_experts for a pass with an ExpertParallelGroup. It sends the tokens off, and defers the rest.
Tensor exchange_with_experts(Pass& pass, Tensor x, const Routes& routes,
                             std::span<const Expert> experts, float limit);

}  // namespace kogia
