#include <algorithm>

#include "backend/cuda/matmul/products.h"

namespace kogia {
namespace {

// From a projection that is given, and with no read.
cuda::MixingJob mixing_job(CudaBackend& gpu, const Mixer& mixer, Tensor residual, Tensor projected,
                           Tensor out) {
  const HyperConfig& config = mixer.config;
  return {.project = {},
          .projected = cuda::view(projected),
          .out = cuda::view(out),
          .read = {cuda::view(residual), cuda::view(out).first_cols(config.streams), {}},
          .pending = {},
          .norm = nullptr,
          .base = gpu.weights().vector(mixer.base).data,
          .scale = gpu.weights().vector(mixer.scale).data,
          .counters = gpu.counters(),
          .slices = 1,
          .blocks = 1,
          .streams = cuda::as_int(config.streams),
          .rounds = cuda::as_int(config.sinkhorn_rounds),
          .epsilon = config.epsilon,
          .residual_epsilon = mixer.norm_epsilon,
          .norm_epsilon = 0,
          .constrained = config.constrained};
}

void run_mixing(CudaBackend& gpu, cuda::MixingJob job) {
  const Size threads = std::max<Size>(cuda::rows_of(1, job.read.residual.cols, 8, 0).threads,
                                      Size{2} * cuda::warp_lanes);
  if (job.project.data != nullptr)
    job.blocks = cuda::as_int(divide_up(job.projected.cols, threads / cuda::warp_lanes));
  gpu.launch(cuda::Kernel::mixing,
             {job.out.rows * job.blocks, threads, 4 * (threads / cuda::warp_lanes + job.out.cols)},
             job);
}

}  // namespace

void CudaBackend::mixing(const MixingJob& job) {
  run_mixing(*this, mixing_job(*this, job.mixer, job.residual, job.projected, job.out));
}

void CudaBackend::read_residual(Tensor residual, Tensor pre, Tensor out) {
  launch(cuda::Kernel::read_residual, cuda::cells(out.rows, divide_up(out.cols, 8)),
         cuda::ReadResidualJob{cuda::view(residual), cuda::view(pre), cuda::view(out)});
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
  cuda::MixingJob job = mixing_job(*this, mixer, residual, coefficients, coefficients);
  job.read.out = cuda::view(x);
  job.pending = cuda::view(pending);
  job.norm = weights_.vector(norm.weight).data;
  job.norm_epsilon = norm.epsilon;
  if (residual.rows > 2 * rules_.gemv_limit) {
    matmul(std::array{Product{&project, residual, coefficients}}, "matmul");
  } else {
    job.project = weights_.matrix(project);
    job.slices = cuda::as_int(divide_up(project.cols, cuda::mixing_slice_cols));
    job.projected = cuda::view(tensor(residual.rows, project.rows * job.slices));
  }
  run_mixing(*this, job);
  return SublayerInput{x, Mixing::split(coefficients, mixer.config.streams)};
}

void CudaBackend::write_residual(Tensor residual, Tensor y, const Mixing& mixing, Tensor out) {
  const cuda::WriteResidualJob job{in_place(residual, out), cuda::view(y), cuda::view(mixing.post),
                                   cuda::view(mixing.matrix)};
  if (!cuda::write_in_gemv(*this, job))
    launch(cuda::Kernel::write_residual, cuda::cells(y.rows, y.cols), job);
}

}  // namespace kogia
