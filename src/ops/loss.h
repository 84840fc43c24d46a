#pragma once

#include "ops/matmul.h"

namespace kogia {

bool all_finite(const float* values, Size count);

// log softmax(logits)[target] for each row, [rows, 1]. NaN unless the whole row is finite.
Tensor log_probability(Pass& pass, Tensor logits, std::span<const TokenId> targets);

constexpr TokenId no_target = -1;

// Adds the summed cross-entropy of head(states) to `total`, and on a tape `weight` times it to the
// loss. The logits exist for a few rows at a time.
void cross_entropy(Pass& pass, Tensor states, const Linear& head, std::span<const TokenId> targets,
                   float weight, double& total);

}  // namespace kogia
