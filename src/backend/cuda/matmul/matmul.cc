// A few tokens take the GEMV kernels, in one launch for all formats. More are packed to float16
// first, for our GEMM or, if they are many, for cuBLASLt.

#include <algorithm>

#include "backend/cuda/matmul/products.h"

namespace kogia {
namespace cuda {
namespace {

enum class Way : std::uint8_t { gemv, gemm, blas };

Way way_of(const CudaBackend& gpu, const ProductJob& product) {
  if (product.tasks != nullptr) return Way::gemm;
  const Size tokens = tokens_of(product);
  if (tokens <= gpu.rules().gemv_limit) return Way::gemv;
  const bool suits_blas = product.heads == 1 || Size{product.out.cols} * product.matrix.cols >=
                                                    gpu.rules().fewest_head_weights;
  if (gpu.is_exact()) return suits_blas && product.input.up == nullptr ? Way::blas : Way::gemv;
  return suits_blas && tokens > gpu.rules().gemm_limit ? Way::blas : Way::gemm;
}

// Packing would cost more than a product with so few rows, such as mHC's.
bool stays_float32(const CudaBackend& gpu, const ProductJob& product) {
  return way_of(gpu, product) == Way::blas && product.out.cols <= 2 * tile_rows &&
         product.input.up == nullptr && product.input.x.format == Format::f32;
}

std::span<ProductJob> jobs_of(CudaBackend& gpu, std::span<const Product> products) {
  const auto jobs = gpu.arena().array<ProductJob>(std::ssize(products));
  std::ranges::transform(products, jobs.begin(), [&](const Product& product) {
    return ProductJob{gpu.weights().matrix(*product.weight),
                      {activations(product.input)},
                      activations(product.out)};
  });
  return jobs;
}

void multiply_heads(CudaBackend& gpu, const Matrix& matrix, const HeadBlocks& blocks, Tensor x,
                    Tensor out, std::string_view name) {
  ProductJob product{.matrix = matrix,
                     .input = {activations(x)},
                     .out = activations(out),
                     .heads = as_int(blocks.heads),
                     .head_rows = as_int(blocks.weight.rows / blocks.heads),
                     .first_row = as_int(blocks.first)};
  multiply(gpu, {&product, 1}, name);
}

}  // namespace

void pack_inputs(CudaBackend& gpu, std::span<ProductJob> products, const int* skipped) {
  for (Size i = 0; i < std::ssize(products); ++i) {
    const ProductInput input = products[i].input;
    const Activations& x = input.x;
    if (x.format == Format::f16 && x.cols % gemm_stage_cols == 0 && x.stride == x.cols) continue;
    if (stays_float32(gpu, products[i])) continue;
    const PackJob job{
        input, activations(gpu.tensor(x.rows, round_up(x.cols, gemm_stage_cols), Format::f16)),
        gpu.array<float>(x.rows), skipped};
    gpu.launch(Kernel::pack, rows_of(x.rows, x.cols, 16, reduction_bytes), job);
    for (ProductJob& product : products.subspan(i)) {
      if (product.input != input) continue;
      product.input = {job.to};
      product.factors = job.factors;
    }
  }
}

Profile::Scope timed_products(CudaBackend& gpu, std::span<const ProductJob> products,
                              std::string_view name) {
  Effort effort;
  for (const ProductJob& product : products) {
    const double row_bytes = static_cast<double>(product.matrix.tile_bytes) / tile_rows;
    const Size matrices = product.tasks != nullptr ? product.task_count : product.heads;
    effort.bytes += row_bytes * static_cast<double>(matrices * product.out.cols);
    effort.float_operations += 2.0 * product.out.rows * product.out.cols * product.matrix.cols;
  }
  return gpu.timed(name, effort, format_name(products[0].matrix.format));
}

Products share_out(std::span<const ProductJob> products, Size task_tokens, Size block_rows,
                   Size parts, Size slices) {
  Products all{.count = as_int(std::ssize(products)), .parts = as_int(parts)};
  Size blocks = 0;
  for (Size i = 0; i < all.count; ++i) {
    ProductJob& own = all.all[i] = products[i];
    const bool aligned = own.first_row % tile_rows == 0 && own.head_rows % tile_rows == 0;
    own.row_blocks = as_int(divide_up(own.out.cols + (aligned ? 0 : tile_rows - 1), block_rows));
    if (own.tasks == nullptr) own.task_count = as_int(divide_up(tokens_of(own), task_tokens));
    own.slice_spans = as_int(divide_up(own.matrix.cols, span_cols * parts * slices));
    own.end_block = as_int(blocks += parts * own.heads * own.task_count * own.row_blocks);
  }
  return all;
}

void multiply(CudaBackend& gpu, std::span<ProductJob> products, std::string_view name) {
  const auto has_no_work = [](const ProductJob& product) { return product.out.rows == 0; };
  products = {products.begin(), std::remove_if(products.begin(), products.end(), has_no_work)};
  const auto is_gemv = [&](const ProductJob& product) { return way_of(gpu, product) == Way::gemv; };
  const std::span packed(std::stable_partition(products.begin(), products.end(), is_gemv),
                         products.end());
  for (std::span few = products.first(products.size() - packed.size()); !few.empty();) {
    const std::span some = few.first(std::min<std::size_t>(few.size(), most_products));
    const auto timing = timed_products(gpu, some, name);
    run_gemv(gpu, some);
    few = few.subspan(some.size());
  }

  const Backend::Scope scope(gpu);
  if (!gpu.is_exact()) {
    const auto timing = gpu.timed(name);
    pack_inputs(gpu, packed);
  }
  for (auto begin = packed.begin(), end = begin; begin != packed.end(); begin = end) {
    const ProductJob first = *begin;
    const auto goes_along = [&](const ProductJob& other) {
      return way_of(gpu, other) == Way::gemm && other.matrix.format == first.matrix.format &&
             (other.tasks == nullptr) == (first.tasks == nullptr);
    };
    const bool by_blas = way_of(gpu, first) == Way::blas;
    end = by_blas ? begin + 1 : std::stable_partition(begin, packed.end(), goes_along);
    end = begin + std::min<Size>(end - begin, most_products);
    const auto timing = timed_products(gpu, {begin, end}, name);
    if (by_blas) run_blas(gpu, first);
    if (!by_blas) run_gemm(gpu, {begin, end});
  }
}

}  // namespace cuda

void CudaBackend::matmul(std::span<const Product> products, std::string_view name) {
  cuda::multiply(*this, cuda::jobs_of(*this, products), name);
}

bool CudaBackend::fused_norm_matmul(const Norm& norm, std::span<const Product> products) {
  const Tensor x = products[0].input;
  if (!rules_.fuses || is_exact() || x.rows == 0 || x.rows > rules_.gemv_limit ||
      norm.weight.empty() || !norm.bias.empty() ||
      x.cols > Size{cuda::most_normed_spans} * cuda::span_cols ||
      std::ssize(products) > cuda::most_products) {
    return false;
  }
  const std::span jobs = cuda::jobs_of(*this, products);
  const auto timing = cuda::timed_products(*this, jobs, "matmul");
  cuda::run_gemv(*this, jobs, &norm);
  return true;
}

void CudaBackend::matmul_heads(Tensor x, const HeadBlocks& blocks, Tensor out) {
  cuda::multiply_heads(*this, weights_.matrix(blocks.weight), blocks, x, out, "matmul");
}

void CudaBackend::absorb(Tensor queries, const HeadBlocks& key_up, Tensor out) {
  if (key_up.transposed) {
    return cuda::multiply_heads(*this, weights_.matrix(key_up.weight), key_up, queries, out,
                                "absorb");
  }
  cuda::multiply_heads(*this, weights_.transposed(key_up),
                       cuda::transposed_shape(key_up, precision()), queries, out, "absorb");
}

}  // namespace kogia
