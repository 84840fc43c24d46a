#pragma once

#include "backend/cuda/training/train_backend.h"

namespace kogia::cuda {

struct TrainGemm : BlasGemm {
  bool is_wide = false;  // enough for a call of cuBLASLt of its own
  Ragged ragged = Ragged::none;
  const int* ends = nullptr;  // [batch]
};

inline GemmMatrix transposed(GemmMatrix matrix) {
  matrix.transposed = !matrix.transposed;
  return matrix;
}

// In any order. Those with the same result must all add to it, but for the first.
void run_gemms(CudaTrainBackend& gpu, std::span<const TrainGemm> gemms);

// A weight as products read it. A frozen one is unpacked, for the current scope.
Activations product_weight(CudaTrainBackend& gpu, const Weight& weight);
// Empty for a frozen one.
Activations weight_gradient(CudaTrainBackend& gpu, const Weight& weight);

}  // namespace kogia::cuda
