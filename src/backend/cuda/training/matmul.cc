#include "backend/cuda/training/gemm.h"

namespace kogia {
namespace cuda {
namespace {

// out = x · Wᵀ for each head's block W, or if it absorbs, x · W.
struct HeadProduct {
  HeadBlocks blocks;
  Tensor x;
  Tensor out;
  bool absorbs = false;

  [[nodiscard]] GemmMatrix of_heads(Activations all) const {
    const Size stride = all.stride;
    all.stride *= blocks.heads;
    all.rows /= as_int(blocks.heads);
    return {all, blocks.heads > 1 ? stride : 0};
  }
  [[nodiscard]] GemmMatrix blocks_of(Activations all) const {
    if (all.data == nullptr) return {};
    const Size step = blocks.heads > 1 ? all.rows / blocks.heads * all.stride : 0;
    all.data += bytes_of(all.format, blocks.first * all.stride);
    all.rows = as_int(blocks.rows);
    return {.x = all, .step = step, .transposed = absorbs};
  }
  [[nodiscard]] TrainGemm gemm(const Rules& rules, GemmMatrix input, GemmMatrix weight,
                               GemmMatrix result, float beta) const {
    result.transposed = false;
    return {{input, weight, result, beta, blocks.heads}, blocks.rows >= rules.fewest_blas_rows};
  }
};

std::vector<HeadProduct> as_head_products(std::span<const Product> products) {
  std::vector<HeadProduct> all;
  for (const auto& [weight, input, out] : products)
    all.push_back({{*weight, 1, 0, weight->rows}, input, out});
  return all;
}

void multiply_forward(CudaTrainBackend& gpu, std::span<const HeadProduct> products,
                      float beta = 0) {
  const Backend::Scope scope(gpu);
  std::vector<TrainGemm> gemms;
  gemms.reserve(products.size());
  for (const HeadProduct& one : products) {
    gemms.push_back(one.gemm(gpu.rules(), one.of_heads(activations(one.x)),
                             one.blocks_of(product_weight(gpu, one.blocks.weight)),
                             one.of_heads(activations(one.out)), beta));
  }
  run_gemms(gpu, gemms);
}

void multiply_backward(CudaTrainBackend& gpu, std::span<const HeadProduct> products) {
  const Backend::Scope scope(gpu);
  std::vector<TrainGemm> gemms;
  for (const HeadProduct& one : products) {
    const GemmMatrix dout = one.of_heads(gradient_of(one.out));
    const GemmMatrix x = one.of_heads(activations(one.x));
    gemms.push_back(one.gemm(gpu.rules(), transposed(one.absorbs ? x : dout),
                             transposed(one.absorbs ? dout : x),
                             one.blocks_of(weight_gradient(gpu, one.blocks.weight)), 1));
    if (one.x.grad == nullptr) continue;
    gemms.push_back(one.gemm(gpu.rules(), dout,
                             transposed(one.blocks_of(product_weight(gpu, one.blocks.weight))),
                             one.of_heads(gradient_of(one.x)), 1));
  }
  run_gemms(gpu, gemms);
}

}  // namespace
}  // namespace cuda

void CudaTrainBackend::matmul(std::span<const Product> products, std::string_view /*name*/) {
  cuda::multiply_forward(*this, cuda::as_head_products(products));
}

void CudaTrainBackend::add_product(const Product& product, std::string_view /*name*/) {
  cuda::multiply_forward(*this, cuda::as_head_products({&product, 1}), 1);
}

void CudaTrainBackend::matmul_backward(std::span<const Product> products) {
  cuda::multiply_backward(*this, cuda::as_head_products(products));
}

void CudaTrainBackend::matmul_heads(Tensor x, const HeadBlocks& blocks, Tensor out) {
  cuda::multiply_forward(*this, std::array{cuda::HeadProduct{blocks, x, out}});
}

void CudaTrainBackend::matmul_heads_backward(Tensor x, const HeadBlocks& blocks, Tensor out) {
  cuda::multiply_backward(*this, std::array{cuda::HeadProduct{blocks, x, out}});
}

void CudaTrainBackend::absorb(Tensor queries, const HeadBlocks& key_up, Tensor out) {
  cuda::multiply_forward(*this,
                         std::array{cuda::HeadProduct{key_up, queries, out, !key_up.transposed}});
}

void CudaTrainBackend::absorb_backward(Tensor queries, const HeadBlocks& key_up, Tensor out) {
  cuda::multiply_backward(*this,
                          std::array{cuda::HeadProduct{key_up, queries, out, !key_up.transposed}});
}

}  // namespace kogia
