// cuBLASLt's matrices lie column by column, so it sees ours transposed: outᵀ = (weightᵀ)ᵀ · inputᵀ.

#include "backend/cuda/device/blas.h"

#include "base/fail.h"

namespace kogia::cuda {
namespace {

constexpr std::size_t most_recipes = 1024;

// That all rows have, in bytes.
std::uint32_t alignment_of(const GemmMatrix& matrix, const void* other = nullptr) {
  const Activations& x = matrix.x;
  const std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(x.data) |
                              reinterpret_cast<std::uintptr_t>(other) |
                              bytes_of(x.format, x.stride | matrix.step) | 256;
  return static_cast<std::uint32_t>(bits & -bits);
}

}  // namespace

Blas::Blas(Allocation workspace) : call_(load_blas()), workspace_(std::move(workspace)) {
  cublasLtHandle_t handle = nullptr;
  call_.check(call_.cublasLtCreate(&handle));
  handle_.reset(handle, call_.cublasLtDestroy);
}

Blas::Layout Blas::layout_of(const GemmMatrix& matrix, Size batch) const {
  const Activations& x = matrix.x;
  cublasLtMatrixLayout_t made = nullptr;
  call_.check(call_.cublasLtMatrixLayoutCreate(&made,
                                               x.format == Format::f16    ? CUDA_R_16F
                                               : x.format == Format::bf16 ? CUDA_R_16BF
                                                                          : CUDA_R_32F,
                                               x.cols, x.rows, x.stride));
  Layout layout(made, call_.cublasLtMatrixLayoutDestroy);
  if (batch == 1) return layout;
  const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
    call_.check(call_.cublasLtMatrixLayoutSetAttribute(made, attribute, &value, sizeof value));
  };
  set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(batch));
  set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, std::int64_t{matrix.step});
  return layout;
}

Blas::Recipe Blas::make_recipe(const BlasGemm& product) const {
  cublasLtMatmulDesc_t operation = nullptr;
  call_.check(call_.cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  Recipe recipe{{operation, call_.cublasLtMatmulDescDestroy},
                layout_of(product.weight, product.batch),
                layout_of(product.input, product.batch),
                layout_of(product.out, product.batch)};
  const auto transpose = [&](cublasLtMatmulDescAttributes_t attribute, bool wanted) {
    const std::int32_t value = wanted ? CUBLAS_OP_T : CUBLAS_OP_N;
    call_.check(call_.cublasLtMatmulDescSetAttribute(operation, attribute, &value, sizeof value));
  };
  transpose(CUBLASLT_MATMUL_DESC_TRANSA, !product.weight.transposed);
  transpose(CUBLASLT_MATMUL_DESC_TRANSB, product.input.transposed);

  cublasLtMatmulPreference_t preference = nullptr;
  call_.check(call_.cublasLtMatmulPreferenceCreate(&preference));
  const std::shared_ptr<void> owner(preference, call_.cublasLtMatmulPreferenceDestroy);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    call_.check(
        call_.cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value));
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{workspace_bytes});
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(product.weight));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(product.input));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(product.out, product.addend));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(product.out, product.addend));
  // Parts of a sum are added in float32, by a kernel of their own and so in a fixed order.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  call_.check(call_.cublasLtMatmulAlgoGetHeuristic(handle_.get(), operation, recipe.weight.get(),
                                                   recipe.input.get(), recipe.out.get(),
                                                   recipe.out.get(), preference, 1, &best, &found));
  if (found == 0) {
    fail("cuBLASLt has no way to multiply {} rows by a {} matrix of {} × {}: try a smaller chunk",
         product.out.x.rows, format_name(product.weight.x.format), product.out.x.cols,
         product.depth());
  }
  recipe.algorithm = best.algo;
  return recipe;
}

void Blas::multiply(const BlasGemm& product, CUstream stream) {
  const auto& [input, weight, out, beta, batch, alpha, addend] = product;
  std::vector<Size> key = {batch};
  for (const GemmMatrix* matrix : {&input, &weight, &out}) {
    const Activations& x = matrix->x;
    key.insert(key.end(),
               {static_cast<Size>(x.format), x.rows, x.cols, x.stride, matrix->step,
                matrix->transposed, alignment_of(*matrix, matrix == &out ? addend : nullptr)});
  }
  if (recipes_.size() == most_recipes) recipes_.clear();
  auto known = recipes_.find(key);
  if (known == recipes_.end()) known = recipes_.emplace(key, make_recipe(product)).first;
  const Recipe& recipe = known->second;
  call_.check(call_.cublasLtMatmul(handle_.get(), recipe.operation.get(), &alpha, weight.x.data,
                                   recipe.weight.get(), input.x.data, recipe.input.get(), &beta,
                                   addend != nullptr ? addend : out.x.data, recipe.out.get(),
                                   out.x.data, recipe.out.get(), &recipe.algorithm,
                                   workspace_.get(), workspace_bytes, stream));
}

}  // namespace kogia::cuda
