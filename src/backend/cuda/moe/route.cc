#include "backend/cuda/matmul/products.h"

namespace kogia {

cuda::RouteJob cuda::route_job(CudaBackend& gpu, const kogia::RouteJob& job) {
  static_assert(static_cast<int>(Score::sigmoid) == static_cast<int>(RouterScore::sigmoid) &&
                static_cast<int>(Score::softmax) == static_cast<int>(RouterScore::softmax));
  const Router& router = job.router;
  const RouterConfig& config = router.config;
  const bool is_given = !job.given.empty();
  return {.logits = view(job.logits),
          .bias = gpu.weights().vector(router.bias).data,
          .table = is_given       ? job.given.data
                   : router.table ? gpu.weights().copy_of(router.table->data)
                                  : nullptr,
          .ids = is_given ? nullptr : view<TokenId>(job.ids.tensor).data,
          .experts = view<std::int32_t>(job.routes.experts),
          .weights = view(job.routes.weights),
          .scores = view(job.scores).data,
          .entry_bytes = is_given       ? 4
                         : router.table ? as_int(bytes_of(router.table->format, 1))
                                        : 0,
          .groups = as_int(config.groups),
          .chosen_groups = as_int(config.chosen_groups),
          .group_best = as_int(config.group_best),
          .warps = 1,
          .scale = config.scale,
          .score = static_cast<Score>(config.score),
          .normalised = config.normalised};
}

void CudaBackend::route(const RouteJob& job) {
  const cuda::RouteJob own = cuda::route_job(*this, job);
  launch(cuda::Kernel::route, {job.logits.rows, cuda::warp_lanes, cuda::route_shared_bytes(own)},
         own);
}

}  // namespace kogia
