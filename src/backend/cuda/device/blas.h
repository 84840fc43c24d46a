#pragma once

#include <map>

#include "backend/cuda/device/cuda_device.h"
#include "backend/cuda/device/libraries.h"

namespace kogia::cuda {

// Products through cuBLASLt. The GPU's context must be current for all of these.
class Blas {
 public:
  static constexpr Size workspace_bytes = 32 << 20;  // as NVIDIA advises for Hopper

  explicit Blas(Allocation workspace);

  [[nodiscard]] Size version() const { return static_cast<Size>(call_.cublasLtGetVersion()); }
  void multiply(const BlasGemm& product, CUstream stream);

 private:
  using Layout = std::shared_ptr<cublasLtMatrixLayoutOpaque_t>;
  struct Recipe {
    std::shared_ptr<cublasLtMatmulDescOpaque_t> operation;
    Layout weight, input, out;
    cublasLtMatmulAlgo_t algorithm{};
  };

  [[nodiscard]] Layout layout_of(const GemmMatrix& matrix, Size batch) const;
  [[nodiscard]] Recipe make_recipe(const BlasGemm& product) const;

  BlasFunctions call_;
  Allocation workspace_;
  std::shared_ptr<cublasLtContext> handle_;
  std::map<std::vector<Size>, Recipe> recipes_;
};

}  // namespace kogia::cuda
