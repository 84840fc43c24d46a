#include <numbers>

#include "backend/cuda/row_chains.h"
#include "backend/cuda/stored_rows.h"

namespace kogia {

cuda::RopeStage cuda::rope_stage(Tensor x, const RopeTable& table) {
  return {{cuda::as_int(x.cols - table.width()), cuda::as_int(table.width())},
          cuda::float_rows(cuda::view(table.cos)),
          cuda::float_rows(cuda::view(table.sin)),
          cuda::as_int(x.rows / table.cos.rows),
          table.scale,
          table.direction * table.scale,
          table.interleaved};
}

void CudaBackend::rope_table(const Rope& rope, Size stride, const PlanTable<Place>& places,
                             const RopeTable& table) {
  const Scope scope(*this);
  const auto turns = arena().array<double>(table.cos.cols);
  std::ranges::transform(rope.frequencies, turns.begin(), [&](double frequency) {
    return frequency * static_cast<double>(stride) / (2 * std::numbers::pi);
  });
  cuda::queue_rope_table(*this, {cuda::row_places(places), put<double>(turns, true),
                                 cuda::view(table.cos), cuda::view(table.sin), rope.amplitude});
}

void CudaBackend::rotate(Tensor x, const RopeTable& table) {
  if (x.rows == 0) return;
  cuda::RowChain chain = cuda::chain_between(x, x);
  chain.rope = cuda::rope_stage(x, table);
  cuda::queue_chain(*this, chain);
}

// Normed rows suit float16's range. Each goes to the first half of its own place.
std::optional<Tensor> CudaBackend::fused_rms_and_rotate(Tensor x, float epsilon,
                                                        const RopeTable& table) {
  if (!rules_.fuses || is_exact() || table.cos.rows <= rules_.gemv_limit || x.cols % 2 != 0)
    return std::nullopt;
  const auto timing = timed("rotate");
  cuda::RowChain chain = cuda::chain_between(x, x);
  chain.norm = {.cols = chain.written, .epsilon = epsilon};
  chain.rope = cuda::rope_stage(x, table);
  chain.to.format = Format::f16;
  cuda::queue_chain(*this, chain);
  x.format = Format::f16;
  x.stride *= 2;
  return x;
}

}  // namespace kogia
