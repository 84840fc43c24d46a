#include "backend/cuda/training/gemm.h"

#include "backend/cuda/matmul/products.h"

namespace kogia::cuda {
namespace {

// Its quick kernels want rows and their lengths in multiples of 16 bytes.
bool suits_blas(const TrainGemm& gemm, Format format) {
  const auto is_aligned = [](const GemmMatrix& matrix) {
    const Activations& x = matrix.x;
    return (reinterpret_cast<std::uintptr_t>(x.data) | bytes_of(x.format, x.stride | matrix.step)) %
               16 ==
           0;
  };
  return gemm.is_wide && gemm.input.x.format == format && gemm.weight.x.format == format &&
         is_aligned(gemm.input) && is_aligned(gemm.weight) && is_aligned(gemm.out);
}

bool has_same_result(const TrainGemm& a, const TrainGemm& b) {
  return a.out.x == b.out.x && a.out.members == b.out.members;
}

// Where a result has few tiles, such as a narrow weight's gradient, its long sums are cut too.
GemmTask task_of(CudaTrainBackend& gpu, const TrainGemm& gemm, Size terms, Size& counters) {
  constexpr Size wanted_blocks = 128;
  constexpr Size most_parts = 32;
  const Activations& out = gemm.out.x;
  GemmTask task{};
  task.out = gemm.out;
  task.addend = gemm.addend;
  task.ends = gemm.ends;
  task.terms = as_int(terms);
  task.batch = as_int(gemm.batch);
  task.row_tiles = as_int(gemm.ragged == Ragged::rows ? out.rows / train_tile + gemm.batch
                                                      : divide_up(out.rows, train_tile));
  task.col_tiles = as_int(divide_up(out.cols, train_tile));
  task.alpha = gemm.alpha;
  task.beta = gemm.beta;
  task.ragged = gemm.ragged;
  const Size tiles =
      (gemm.ragged == Ragged::rows ? 1 : gemm.batch) * task.row_tiles * task.col_tiles;
  const Size parts = std::min(wanted_blocks / tiles, gemm.depth() / gpu.rules().least_part_depth);
  const bool may_cut =
      gemm.ragged == Ragged::none && counters + tiles <= CudaBackend::most_counters;
  task.parts = may_cut ? as_int(std::clamp<Size>(parts, 1, most_parts)) : 1;
  task.end_block = as_int(tiles * task.parts);
  if (task.parts > 1) {
    task.partial = gpu.array<float>(Size{task.end_block} * train_tile * train_tile);
    task.counters = gpu.counters() + std::exchange(counters, counters + tiles);
  }
  return task;
}

}  // namespace

// Those that stay here take one launch, in which products with one result are terms of one sum.
void run_gemms(CudaTrainBackend& gpu, std::span<const TrainGemm> gemms) {
  const Backend::Scope scope(gpu);
  const Format format = gpu.activation_format();
  std::vector<TrainGemm> own;
  for (const TrainGemm& gemm : gemms) {
    const Activations& out = gemm.out.x;
    if (out.data == nullptr || out.rows == 0 || out.cols == 0 || gemm.depth() == 0) continue;
    if (gemm.ragged == Ragged::none)
      gpu.operations += 2.0 * gemm.batch * out.rows * out.cols * gemm.depth();
    suits_blas(gemm, format) ? gpu.queue().multiply(gemm) : own.push_back(gemm);
  }
  std::vector<GemmTask> tasks;
  std::vector<GemmTerm> terms;
  Size counters = 0;
  for (auto first = own.begin(), end = first; first != own.end(); first = end) {
    end = std::stable_partition(first + 1, own.end(), [&](const TrainGemm& other) {
      return has_same_result(*first, other);
    });
    GemmTask task = task_of(gpu, *first, end - first, counters);
    task.first_term = as_int(std::ssize(terms));
    task.end_block += tasks.empty() ? 0 : tasks.back().end_block;
    tasks.push_back(task);
    for (auto term = first; term != end; ++term) terms.push_back({term->input, term->weight});
  }
  if (tasks.empty()) return;
  gpu.launch(format == Format::f32 ? Kernel::train_gemm_f32 : Kernel::train_gemm_bf16,
             {tasks.back().end_block, full_block, train_gemm_bytes(as_int(bytes_of(format, 1)))},
             TrainGemmJob{gpu.put<GemmTask>(tasks), gpu.put<GemmTerm>(terms)});
}

Activations product_weight(CudaTrainBackend& gpu, const Weight& weight) {
  const Format format = gpu.activation_format();
  if (std::byte* const copy = gpu.product_copy(weight.data))
    return activations(gpu.tensor_at(copy, weight.rows, weight.cols, format));
  const Activations unpacked = activations(
      gpu.tensor(weight.rows, round_up(weight.cols, 8), format).first_cols(weight.cols));
  unpack_rows(gpu, gpu.weights().matrix(weight), 0, unpacked);
  return unpacked;
}

Activations weight_gradient(CudaTrainBackend& gpu, const Weight& weight) {
  if (!weight.is_trainable()) return {};
  return gradient_of(gpu.weights().on_gpu(Tensor::of(weight.floats())));
}

}  // namespace kogia::cuda
