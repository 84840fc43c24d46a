#pragma once

// What layers give to ops, and ops to a backend. attention.h and moe.h have more. A model's vectors
// are tensors on the host, of which a device keeps copies. One without a gradient is frozen.

#include "io/config/model_config.h"
#include "tensor/tensor.h"
#include "tensor/weight.h"

namespace kogia {

struct Linear {
  Weight weight;
  Tensor bias{};               // [1, out] or empty
  bool gives_float32 = false;  // whatever the backend's activations are
};

// out = input · weightᵀ.
struct Product {
  const Weight* weight = nullptr;
  Tensor input;
  Tensor out;
};

// A matrix with a block of rows for each head or group of heads.
struct HeadBlocks {
  Weight weight;
  Size heads = 0;
  Size first = 0;  // the rows in use, within each head's block
  Size rows = 0;
  bool transposed = false;  // each block is stored as its transpose; only `absorb` takes that

  [[nodiscard]] Size first_row(Size head) const { return head * (weight.rows / heads) + first; }
  // The widths that `absorb` maps from and to.
  [[nodiscard]] Size content() const { return transposed ? weight.cols : rows; }
  [[nodiscard]] Size latent() const { return transposed ? rows : weight.cols; }
};

struct Norm {
  Tensor weight{};  // [1, width] or empty
  float epsilon = 0;
  Tensor bias{};  // with one, this is LayerNorm, which also subtracts the mean
};

// out = x / √(mean(x²) + ε) · weight, perhaps in x's place.
struct NormJob {
  Tensor x;
  Norm norm;
  Tensor out;
  Tensor factors{};  // [rows, 1]: gets each row's 1 / rms, if the backward step will want it
};

// RoPE's rotation for each row of a batch.
struct RopeTable {
  Tensor cos;  // [rows, pairs]
  Tensor sin;
  bool interleaved = false;
  float amplitude = 1;  // that cos and sin include
  float direction = 1;
  float scale = 1;

  [[nodiscard]] Size width() const { return 2 * cos.cols; }
  [[nodiscard]] RopeTable backwards() const {
    return {cos, sin, interleaved, amplitude, -direction};
  }
  [[nodiscard]] RopeTable inverse() const {
    return {cos, sin, interleaved, amplitude, -direction, 1 / (amplitude * amplitude)};
  }
};

// mHC learns how to mix a token's n residual streams from the streams themselves. They lie side by
// side in a row. The head's mixer has only the n rows of `pre`.
struct Mixer {
  Linear project;  // [2n + n², n × width]
  Tensor base;     // [1, 2n + n²]
  Tensor scale;    // [1, 3]
  HyperConfig config;
  float norm_epsilon = 0;
};

struct Mixing {
  Tensor pre;   // [tokens, n]: how much of each stream the sublayer reads
  Tensor post;  // [tokens, n]: how much of its result each stream gets
  // [tokens, n²], near doubly stochastic: [i, j] is stream i's share in new stream j.
  Tensor matrix;

  // From [pre; post; matrix], or from pre alone.
  static Mixing split(Tensor all, Size n) {
    if (all.cols == n) return {all, {}, {}};
    return {all.first_cols(n), all.col_range(n, n), all.last_cols(n * n)};
  }
};

// From the projection of the raw residual to [pre; post; matrix], perhaps in its place.
struct MixingJob {
  const Mixer& mixer;
  Tensor residual;
  Tensor projected;
  Tensor out;
  Tensor factors{};  // as NormJob's, of the residual
};

// What a sublayer reads from the residual, and how its result goes back.
struct SublayerInput {
  Tensor x;
  Mixing mixing;
};

}  // namespace kogia
