#pragma once

#include <cstddef>

#include "backend/cuda/jobs/blocks.h"
#include "tensor/format.h"
#include "tensor/view.h"

namespace kogia::cuda {

// A row-major matrix of F32, F16 or BF16.
struct Activations {
  std::byte* data = nullptr;
  Size stride = 0;
  int rows = 0;
  int cols = 0;
  Format format = Format::f32;
  char spare[7] = {};

  bool operator==(const Activations&) const = default;
};

// A GEMM's matrix, or the first of a batch of them.
struct GemmMatrix {
  Activations x;
  Size step = 0;  // values from one of the batch to the next
  // These two are only for training's own GEMM. The first has each one's place, in place of x's
  // and `step`, or null to leave it out. The second has the stored row for each of x's.
  std::byte* const* members = nullptr;
  const int* rows = nullptr;
  bool transposed = false;  // the sums go over its rows
  char spare[7] = {};
};

// What a product multiplies: x, or with `up`, which lies as x does, swiglu(x, up).
struct ProductInput {
  Activations x;
  std::byte* up = nullptr;
  float limit = 0;
  char spare[4] = {};

  bool operator==(const ProductInput&) const = default;
};

// As F16, padded with zeros. A row that float16's range does not suit is scaled by a power of two,
// and `factors` gets what undoes that.
struct PackJob {
  ProductInput input;
  Activations to;
  float* factors;
  const int* skipped;  // if set, whether each row is left out
};

// Undoes the scaling of activations and weights, in cuBLASLt's result.
struct RescaleJob {
  FloatView out;
  const float* factors;  // or null
  const std::byte* matrix;
};

#define KOGIA_ACTIVATIONS_KERNELS(X)      \
  X(pack, PackJob, most_threads, 2, pack) \
  X(rescale, RescaleJob, most_threads, 2, rescale)

}  // namespace kogia::cuda
