// Chooses how the GEMV kernels cut their work. The order of the sums follows from the weights'
// shapes alone, so a token has the same bits in any batch.

#include <algorithm>
#include <bit>

#include "backend/cuda/matmul/products.h"

namespace kogia::cuda {
namespace {

// A launch that reads this much needs the whole GPU.
constexpr Size heavy_launch_bytes = 4'000'000;
constexpr Size fewest_blocks = 128;
constexpr Size most_block_bytes = 256 << 10;  // so that the last blocks leave little of it idle

// As if there were one token.
struct Work {
  Size tiles = 0;
  Size bytes = 0;
  Size spans = 0;

  explicit Work(std::span<const ProductJob> products) {
    for (const ProductJob& product : products) {
      const Size own = divide_up(product.out.cols, tile_rows) * product.heads;
      tiles += own;
      bytes += own * product.matrix.tile_bytes;
      spans = std::max(spans, divide_up(product.matrix.cols, span_cols));
    }
  }
  [[nodiscard]] Size blocks(Size slices) const { return divide_up(tiles * slices, block_warps); }
};

bool overlap(const std::byte* data, const Activations& shape, FloatView other) {
  const auto* const start = reinterpret_cast<const std::byte*>(other.data);
  return data < start + 4 * other.rows * other.stride &&
         start < data + 4 * shape.rows * shape.stride;
}

Launch* newest_of(CudaBackend& gpu, std::initializer_list<Kernel> kernels) {
  for (const Kernel kernel : kernels) {
    if (Launch* const launch = gpu.queue().newest(kernel); launch != nullptr && gpu.rules().fuses)
      return launch;
  }
  return nullptr;
}

}  // namespace

void run_gemv(CudaBackend& gpu, std::span<const ProductJob> products, const Norm* norm) {
  const Work work(products);
  const Size wanted = std::max(fewest_blocks, gpu.processors() * 8 / 5);
  const auto has_up = [](const ProductJob& product) { return product.input.up != nullptr; };
  const Size operands = norm != nullptr || std::ranges::any_of(products, has_up) ? 2 : 1;
  Size slices = 1;
  while (slices * operands < block_warps && slices < work.spans &&
         (work.blocks(slices) < wanted || work.bytes > work.blocks(slices) * most_block_bytes)) {
    slices *= 2;
  }
  const bool cuts = work.bytes > heavy_launch_bytes && norm == nullptr &&
                    tokens_of(products[0]) <= gpu.rules().gemv_limit;
  const Size parts = cuts ? divide_up(fewest_blocks, work.blocks(slices)) : 1;

  Size tokens = 1;
  for (const ProductJob& product : products) {
    tokens = std::clamp<Size>(tokens_of(product), tokens, gemv_tokens);
  }
  // Twice the rows in a block halve the reads of its tokens. A processor holds only one such block,
  // so they must all fit at once, or be many. Routed experts can join only single blocks, which a
  // down projection therefore keeps.
  const Size doubled =
      blocks_of(share_out(products, gemv_tokens, 2 * block_warps * tile_rows / slices));
  const bool doubles = tokens > 2 && !has_up(products[0]) && doubled >= fewest_blocks &&
                       (doubled <= gpu.processors() || doubled > 3 * gpu.processors() / 2);
  const Size warps = doubles ? 2 * block_warps : block_warps;
  const Size rows = tile_rows * warps / slices;
  const auto round = std::min(
      std::bit_floor<std::uint64_t>(std::max<Size>(most_places / (tokens * slices * operands), 1)),
      std::bit_ceil<std::uint64_t>(divide_up(work.spans, slices * parts)));
  GemvJob job{.products = share_out(products, gemv_tokens, rows, parts, slices),
              .row_bits = std::countr_zero<std::uint64_t>(rows),
              .slice_bits = std::countr_zero<std::uint64_t>(slices),
              .round_bits = std::countr_zero(round),
              .counters = gpu.counters(),
              .part_counters = gpu.counters() + CudaBackend::most_counters / 2,
              .place_bytes = as_int(4 * operands * span_cols)};
  const Size blocks = blocks_of(job.products);
  // It stays in the caller's scope, since an op that joins the launch must not be given its memory.
  if (parts > 1) job.part_sums = gpu.array<float>(blocks * gemv_tokens * rows);
  if (norm != nullptr) {
    job.norm = gpu.weights().vector(norm->weight).data;
    job.epsilon = norm->epsilon;
  }
  const Size staged =
      tokens * (slices * static_cast<Size>(round) * job.place_bytes + staged_padding);
  const Kernel kernel = gpu.is_exact()                            ? Kernel::gemv_exact
                        : std::ranges::all_of(products, is_light) ? Kernel::gemv_light
                                                                  : Kernel::gemv_heavy;
  gpu.launch(kernel,
             {blocks, warps * warp_lanes,
              gemv_header_bytes + 4 * warps * gemv_tokens * tile_rows + staged},
             job);
}

Launch* open_gemv(CudaBackend& gpu) {
  return newest_of(gpu, {Kernel::gemv_light, Kernel::gemv_heavy, Kernel::gemv_exact});
}

Launch* open_experts(CudaBackend& gpu) {
  return newest_of(gpu, {Kernel::experts_light, Kernel::experts_heavy, Kernel::experts_exact});
}

bool write_in_gemv(CudaBackend& gpu, const WriteResidualJob& job) {
  Launch* const launch = open_gemv(gpu) != nullptr ? open_gemv(gpu) : open_experts(gpu);
  if (launch == nullptr) return false;
  auto& gemv = launch->job_as<GemvJob>();
  const ProductJob& first = gemv.products.all[0];
  const bool alone = gemv.products.count == 1 && first.heads == 1 && first.tasks == nullptr;
  const Activations result = gemv.combine.out.data != nullptr ? gemv.combine.out
                             : alone                          ? first.out
                                                              : Activations{};
  // Other blocks may still be reading their input.
  const auto reads_residual = [&](const ProductJob& product) {
    const ProductInput& input = product.input;
    return product.tasks == nullptr &&
           (overlap(input.x.data, input.x, job.residual) ||
            (input.up != nullptr && overlap(input.up, input.x, job.residual)));
  };
  if (!gemv.write.residual.empty() || result != job.y || job.before != job.residual.data ||
      std::ranges::any_of(std::span(gemv.products.all, gemv.products.count), reads_residual)) {
    return false;
  }
  gemv.write = job;
  return true;
}

}  // namespace kogia::cuda
