#include "backend/cuda/mhc.h"

#include <algorithm>

#include "backend/cuda/matmul/products.h"
#include "io/config/config_limits.h"

namespace kogia {

static_assert(most_streams <= cuda::most_mixed);

cuda::MixingJob cuda::mixing_job(CudaBackend& gpu, const kogia::MixingJob& job, const Norm& norm,
                                 Tensor x) {
  const auto& [mixer, residual, projected, out, factors] = job;
  const HyperConfig& config = mixer.config;
  return {.project = {},
          .projected = view(projected),
          .out = view(out),
          .read = {view(residual), view(out).first_cols(config.streams), activations(x)},
          .pending = {},
          .norm = gpu.weights().vector(norm.weight).data,
          .base = gpu.weights().vector(mixer.base).data,
          .scale = gpu.weights().vector(mixer.scale).data,
          .factors = view(factors).data,
          .counters = gpu.counters(),
          .slices = 1,
          .blocks = 1,
          .streams = as_int(config.streams),
          .rounds = as_int(config.sinkhorn_rounds),
          .epsilon = config.epsilon,
          .residual_epsilon = mixer.norm_epsilon,
          .norm_epsilon = norm.epsilon,
          .constrained = config.constrained};
}

// Many tokens fill the GPU best with small blocks, since one warp runs each Sinkhorn.
void cuda::run_mixing(CudaBackend& gpu, MixingJob job) {
  const Size each = job.out.rows > gpu.rules().gemm_limit ? 32 : 8;
  const Size threads =
      std::max<Size>(rows_of(1, job.read.residual.cols, each, 0).threads, Size{2} * warp_lanes);
  if (job.project.data != nullptr)
    job.blocks = as_int(divide_up(job.projected.cols, threads / warp_lanes));
  gpu.launch(Kernel::mixing,
             {job.out.rows * job.blocks, threads, 4 * (threads / warp_lanes + job.out.cols)}, job);
}

void CudaBackend::mixing(const MixingJob& job) {
  cuda::run_mixing(*this, cuda::mixing_job(*this, job));
}

void CudaBackend::read_residual(Tensor residual, Tensor pre, Tensor out) {
  launch(cuda::Kernel::read_residual, cuda::octets(cuda::activations(out)),
         cuda::ReadResidualJob{cuda::view(residual), cuda::view(pre), cuda::activations(out)});
}

// The kernel reads the projection's weights again for each token, which suits only a few.
std::optional<SublayerInput> CudaBackend::fused_read_and_norm(Tensor residual, const Mixer& mixer,
                                                              const Norm& norm, Tensor pending) {
  if (!rules_.fuses || !norm.bias.empty()) return std::nullopt;
  const auto timing = timed("mix streams");
  const Weight& project = mixer.project.weight;
  const Tensor coefficients = tensor(residual.rows, project.rows);
  const Tensor x = tensor(residual.rows, norm.weight.cols);
  const Scope scope(*this);
  cuda::MixingJob job =
      cuda::mixing_job(*this, {mixer, residual, coefficients, coefficients}, norm, x);
  job.pending = cuda::view(pending);
  if (residual.rows > 2 * rules_.gemv_limit) {
    matmul(std::array{Product{&project, residual, coefficients}}, "matmul");
  } else {
    job.project = weights_.matrix(project);
    job.slices = cuda::as_int(divide_up(project.cols, cuda::mixing_slice_cols));
    job.projected = cuda::view(tensor(residual.rows, project.rows * job.slices));
  }
  cuda::run_mixing(*this, job);
  return SublayerInput{x, Mixing::split(coefficients, mixer.config.streams)};
}

void CudaBackend::write_residual(Tensor residual, Tensor y, const Mixing& mixing, Tensor out) {
  check_shapes("write_residual", residual.stride == out.stride);
  const cuda::WriteResidualJob job{cuda::view(residual).data, cuda::view(out), cuda::activations(y),
                                   cuda::view(mixing.post), cuda::view(mixing.matrix)};
  if (!cuda::write_in_gemv(*this, job))
    launch(cuda::Kernel::write_residual, cuda::cells(y.rows, y.cols), job);
}

}  // namespace kogia
