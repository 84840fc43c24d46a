#pragma once

#include "ops/pass/pass.h"

namespace kogia {

// Composite: down(swiglu(gate x, up x)). `limit` is swiglu's, here and below.
Tensor mlp(Pass& pass, Tensor x, const Mlp& weights, float limit);

// Composite: shared(x) + Σ weight · expert(x) over each token's routes.
Tensor moe(Pass& pass, Tensor x, const Moe& layer);

// That sum alone, added in the order of the experts' ids.
Tensor run_experts(Pass& pass, Tensor x, const Routes& routes, std::span<const Expert> experts,
                   float limit);

// ---- Its steps, which expert parallelism runs on different ranks.

Slots slots_of(Pass& pass, const Routes& routes, Size experts);
// Each token's row, in each of its slots.
Tensor dispatch(Pass& pass, Tensor x, const Slots& slots);
// Takes rows_of(i) of x through expert i, to the same rows of `results`. The ranges follow each
// other.
void run_sorted(Pass& pass, Tensor x, std::span<const Expert> experts,
                const std::function<Interval(Size)>& rows_of, float limit, Tensor results);
// The weighted sum of each token's slots.
void combine(Pass& pass, Tensor results, const Slots& slots, Tensor weights, Tensor out);

}  // namespace kogia
