#include "backend/cuda/mhc.h"

#include "backend/cuda/training/train_backend.h"

namespace kogia {
namespace {

// With a norm, `out` is the normed read.
void run_mixing_backward(CudaTrainBackend& gpu, const MixingJob& job, const Norm& norm,
                         Tensor out) {
  cuda::MixingJob forward = cuda::mixing_job(gpu, job, norm);
  forward.read.out = cuda::gradient_of(out);
  const cuda::Weights& weights = gpu.weights();
  cuda::WarpRows rows(gpu, job.out.rows,
                      {weights.vector(norm.weight), weights.vector(job.mixer.base),
                       weights.vector(job.mixer.scale)});
  const Size n = forward.streams;
  const Size warp_floats = n * (2 + 2 * n + 2 * Size{forward.rounds});
  rows.shape.shared_bytes = 4 * cuda::block_warps * warp_floats;
  gpu.launch(cuda::Kernel::read_backward, rows.shape,
             cuda::ReadBackwardJob{forward, rows.sums, warp_floats});
}

}  // namespace

Backward::FusedStep CudaTrainBackend::fused_read(const MixingJob& job, const Norm& norm,
                                                 Tensor out) {
  cuda::run_mixing(*this, cuda::mixing_job(*this, job, norm, out));
  return [=, this] { run_mixing_backward(*this, job, norm, out); };
}

void CudaTrainBackend::mixing_backward(const MixingJob& job) {
  run_mixing_backward(*this, job, {}, {});
}

void CudaTrainBackend::read_residual_backward(Tensor residual, Tensor pre, Tensor out) {
  cuda::ReadBackwardJob job{};
  job.forward.read = {cuda::view(residual), cuda::view(pre), cuda::gradient_of(out)};
  launch(cuda::Kernel::read_backward, cuda::WarpRows(out.rows).shape, job);
}

void CudaTrainBackend::write_residual_backward(Tensor residual, Tensor y, const Mixing& mixing) {
  launch(cuda::Kernel::write_backward, cuda::WarpRows(y.rows).shape,
         cuda::WriteBackwardJob{cuda::view(residual), cuda::activations(y), cuda::gradient_of(y),
                                cuda::view(mixing.post), cuda::view(mixing.matrix)});
}

}  // namespace kogia
