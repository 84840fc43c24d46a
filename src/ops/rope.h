#pragma once

#include "ops/pass/pass.h"

namespace kogia {

// For the batch's tokens, or for the first token of each block of `stride` that it completes.
RopeTable rope_table(Pass& pass, const Rope& rope, Size stride = 1);

// Rotate the first or last dimensions of x [rows × heads, width], in place.
Tensor rotate_first(Pass& pass, Tensor x, const RopeTable& table);
Tensor rotate_last(Pass& pass, Tensor x, const RopeTable& table);

// Composite: rms and then rotate_last. The result may be float16, which only attention reads.
Tensor rms_and_rotate(Pass& pass, Tensor x, float epsilon, const RopeTable& table);

}  // namespace kogia
