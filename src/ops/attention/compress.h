#pragma once

#include "ops/pass/pass.h"

namespace kogia {

// One entry for each block of position_bias.rows tokens that the batch completes: Σ softmax(gate +
// position bias) · value, with a softmax over the tokens for each channel.
//
// If `overlapped`, rows are twice as wide as an entry, which pools the first halves of the block
// before with the second halves of its own. The rows are float32, and the tensors that `store` was
// given must still hold them.
Tensor compress(Pass& pass, const CacheRows& values, const CacheRows& gates, Tensor position_bias,
                bool overlapped);

}  // namespace kogia
