#pragma once

// Ops that work on one row at a time.

#include "ops/pass.h"

namespace kogia {

struct Norm {
  Tensor weight{};  // [1, width]
  float epsilon = 0;
  Tensor bias{};  // with one, this is LayerNorm, which also subtracts the mean
};

// Each token's row of the table, `copies` times side by side.
Tensor embed(Pass& pass, const Weight& table, Size copies);

// x / √(mean(x²) + ε) · weight.
Tensor norm(Pass& pass, Tensor x, const Norm& norm);
// The same without a weight, in place.
Tensor rms(Pass& pass, Tensor x, float epsilon);
float inverse_rms(const Kernels& kernels, const float* x, Size count, float epsilon);

// x + y, in x's place.
Tensor add(Pass& pass, Tensor x, Tensor y);

// silu(min(gate, limit)) · clamp(up, ±limit), in gate's place. A limit of 0 is none.
Tensor swiglu(Pass& pass, Tensor gate, Tensor up, float limit);

// [a; b] for each row.
Tensor concat(Pass& pass, Tensor a, Tensor b);

// log softmax(logits)[target] for each row, [rows, 1]. NaN unless the whole row is finite.
Tensor log_probability(Pass& pass, Tensor logits, std::span<const TokenId> targets);
bool all_finite(const float* values, Size count);

}  // namespace kogia
