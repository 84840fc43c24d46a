#pragma once

#include "ops/pass.h"

namespace kogia {

struct Norm {
  Tensor weight{};  // [1, width]
  float epsilon = 0;
  Tensor bias{};  // with one, this is LayerNorm, which also subtracts the mean
};

// x / √(mean(x²) + ε) · weight.
Tensor norm(Pass& pass, Tensor x, const Norm& norm);
// The same in x's place, for RMSNorm.
Tensor norm_in_place(Pass& pass, Tensor x, const Norm& norm);
// The same without a weight, in place.
Tensor rms(Pass& pass, Tensor x, float epsilon);

float inverse_rms(const Kernels& kernels, const float* x, Size count, float epsilon);

}  // namespace kogia
