#pragma once

// Products with matrices that the GPU holds, and the three ways in which they run.

#include <algorithm>

#include "backend/cuda/cuda_backend.h"

namespace kogia::cuda {

inline FloatView floats_of(const Activations& x) {
  return {reinterpret_cast<float*>(x.data), x.rows, x.cols, x.stride};
}

inline ProductInput swiglu_input(Tensor gate, Tensor up, float limit) {
  return {activations(gate), up.data, swiglu_limit(limit)};
}

inline Size tokens_of(const ProductJob& product) { return product.out.rows / product.heads; }

// Chooses each one's way. Experts take the GEMM.
void multiply(CudaBackend& gpu, std::span<ProductJob> products, std::string_view name);
// As multiply() does where it must. Products with the same input share its copy.
void pack_inputs(CudaBackend& gpu, std::span<ProductJob> products, const int* skipped = nullptr);
Profile::Scope timed_products(CudaBackend& gpu, std::span<const ProductJob> products,
                              std::string_view name);

// Sets the products' blocks. Dense ones get tasks of that many tokens.
Products share_out(std::span<const ProductJob> products, Size task_tokens, Size block_rows,
                   Size parts = 1, Size slices = 1);
inline Size blocks_of(const Products& products) {
  return products.all[products.count - 1].end_block;
}

// With a norm, all have one input.
void run_gemv(CudaBackend& gpu, std::span<const ProductJob> products, const Norm* norm = nullptr);
// The launch of the last run_gemv(), if the op that follows may still join it.
Launch* open_gemv(CudaBackend& gpu);
// The same for experts in the CPU's arithmetic.
Launch* open_experts(CudaBackend& gpu);
// Whether that has taken the job. It does if y is its whole result.
bool write_in_gemv(CudaBackend& gpu, const WriteResidualJob& job);

// These two take packed inputs, at precision `fast`. The first takes one format.
void run_gemm(CudaBackend& gpu, std::span<const ProductJob> products);
void run_blas(CudaBackend& gpu, const ProductJob& product);
void unpack_rows(CudaBackend& gpu, const Matrix& matrix, Size first, const Activations& to);

inline void need_shared(Launch& launch, Size bytes) {
  launch.shape.shared_bytes = std::max(launch.shape.shared_bytes, bytes);
}

inline bool is_light(const ProductJob& product) {
#define KOGIA_NAME(unused, name, ...) Format::name,
  constexpr std::array light = {KOGIA_LIGHT_FORMATS(KOGIA_NAME, 0)};
#undef KOGIA_NAME
  return std::ranges::count(light, product.matrix.format) > 0;
}

void run_combine(CudaBackend& gpu, const CombineJob& job);

RouteJob route_job(CudaBackend& gpu, const kogia::RouteJob& job);
// For each of its warps.
inline Size route_shared_bytes(const RouteJob& job) { return 16 * job.logits.cols; }

}  // namespace kogia::cuda
