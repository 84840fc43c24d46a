#pragma once

#include "backend/cuda/jobs/layout.h"

namespace kogia::cuda {

constexpr int most_mixed = 16;  // residual streams

constexpr int mixing_slice_cols = 8 * warp_lanes;

struct ReadResidualJob {
  FloatView residual;
  FloatView pre;
  Activations out;
};

// Each slice of each coefficient's projection has a warp. A token's last block does the rest.
struct MixingJob {
  Matrix project;        // without data, `projected` is given, as one slice
  FloatView projected;   // [tokens, coefficients × slices]
  FloatView out;         // [pre; post; matrix]
  ReadResidualJob read;  // whose `out` may be empty, and is normed
  FloatView pending;     // in single-pass mHC: is read in place of `pre`, and then gets that
  const float* norm;
  const float* base;
  const float* scale;
  float* factors;  // if set, gets each residual's 1 / rms
  int* counters;   // [tokens]
  int slices;
  int blocks;  // of a token
  int streams;
  int rounds;
  float epsilon;
  float residual_epsilon;
  float norm_epsilon;
  bool constrained;
  char spare[3] = {};
};

// Without `post`, there is one stream, to which y is added.
struct WriteResidualJob {
  const float* before;  // laid out like `residual`, and perhaps the same
  FloatView residual;
  Activations y;
  FloatView post;
  FloatView matrix;
};

#define KOGIA_MHC_KERNELS(X)                                      \
  X(mixing, MixingJob, most_threads, 2, mixing)                   \
  X(read_residual, ReadResidualJob, full_block, 4, read_residual) \
  X(write_residual, WriteResidualJob, full_block, 4, write_residual)

}  // namespace kogia::cuda
