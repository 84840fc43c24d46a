// Products of many tokens: by our own GEMM on the tiles, or by cuBLASLt on weights unpacked for it.

#include <algorithm>

#include "backend/cuda/matmul/products.h"

namespace kogia::cuda {
namespace {

Kernel gemm_kernel(Format format) {
#define KOGIA_CHOOSE(wanted, name, ...) \
  if ((wanted) == Format::name) return Kernel::gemm_##name;
  KOGIA_FORMATS(KOGIA_CHOOSE, format)
#undef KOGIA_CHOOSE
  refuse_shapes("gemm");
}

Activations rows_of_head(Activations x, Size heads, Size head) {
  return {x.data + head * bytes_of(x.format, x.stride), x.stride * heads, as_int(x.rows / heads),
          x.cols, x.format};
}

}  // namespace

// Where the blocks would leave processors idle, the columns are cut too, and the parts then added.
void run_gemm(CudaBackend& gpu, std::span<const ProductJob> products) {
  const Backend::Scope scope(gpu);
  const Size blocks = blocks_of(share_out(products, gemm_tokens, gemm_rows));
  const Matrix& matrix = products[0].matrix;
  const Size units = divide_up(matrix.cols, gemm_unit_cols(matrix.format));
  const Size parts =
      products[0].tasks != nullptr ? 1 : std::clamp<Size>(gpu.processors() / blocks, 1, units);
  Products job = share_out(products, gemm_tokens, gemm_rows, parts);
  for (Size i = 0; i < job.count && parts > 1; ++i) {
    Activations& out = job.all[i].out;
    out = activations(gpu.tensor(out.rows * parts, out.cols).row_range(0, out.rows));
  }
  gpu.launch(gemm_kernel(matrix.format), {blocks_of(job), full_block, gemm_shared_bytes}, job);
  for (Size i = 0; i < job.count && parts > 1; ++i) {
    run_combine(gpu, {nullptr, job.all[i].out, {}, {}, products[i].out, as_int(parts)});
  }
}

void unpack_rows(CudaBackend& gpu, const Matrix& matrix, Size first, const Activations& to) {
  gpu.launch(Kernel::unpack, cells(divide_up(to.rows, 8), to.cols),
             UnpackJob{matrix, to, as_int(first)});
}

void run_blas(CudaBackend& gpu, const ProductJob& product) {
  const Activations& x = product.input.x;
  const Size each = std::max<Size>(gpu.rules().most_unpacked / x.cols / tile_rows, 1) * tile_rows;
  for (Size head = 0; head < product.heads; ++head) {
    const FloatView out = floats_of(product.out).every(product.heads, head);
    for (Size first = 0; first < out.cols; first += each) {
      const Backend::Scope scope(gpu);
      const Size rows = std::min(each, out.cols - first);
      const Activations weight = activations(gpu.tensor(rows, x.cols, x.format));
      unpack_rows(gpu, product.matrix, product.first_row + head * product.head_rows + first,
                  weight);
      gpu.queue().multiply(
          {{rows_of_head(x, product.heads, head)},
           {weight},
           {activations(Tensor::of(out.col_range(first, rows), Location::device))}});
    }
  }
  if (x.format != Format::f32) {
    gpu.launch(Kernel::rescale, rows_of(product.out.rows, product.out.cols, 32, 0),
               RescaleJob{floats_of(product.out), product.factors, product.matrix.data});
  }
  if (gpu.host().profile != nullptr) gpu.queue().finish();
}

}  // namespace kogia::cuda
