#pragma once

#include "io/config/model_config.h"
#include "ops/pass.h"

namespace kogia {

// RoPE's turn for each row of a batch.
struct RopeTable {
  Tensor cos;  // [rows, pairs]
  Tensor sin;
  bool interleaved = false;
  float amplitude = 1;
  float direction = 1;

  [[nodiscard]] Size width() const { return 2 * cos.cols; }
  [[nodiscard]] RopeTable backwards() const {
    return {cos, sin, interleaved, amplitude, -direction};
  }
  [[nodiscard]] RopeTable half_split() const { return {cos, sin, false, amplitude, direction}; }
};

// For the batch's tokens, or for the first token of each block of `stride` that it completes.
RopeTable rope_table(Pass& pass, const Rope& rope, Size stride = 1);

// Turn the first or last dimensions of x [rows × heads, width], in place.
Tensor rotate_first(Pass& pass, Tensor x, const RopeTable& table);
Tensor rotate_last(Pass& pass, Tensor x, const RopeTable& table);

}  // namespace kogia
