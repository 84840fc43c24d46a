#include "backend/cuda/training/queries.h"

namespace kogia {
namespace {

cuda::QueryLaunch attention_launch(CudaTrainBackend& gpu, const AttentionJob& job) {
  cuda::QueryLaunch launch(gpu, job.plan, job.queries, job.entries, job.heads.kv_heads,
                           job.out.cols, job.heads.scale);
  launch.job.sinks = gpu.weights().vector(job.heads.sinks).data;
  launch.job.log_sums = cuda::view(job.log_sums).data;
  return launch;
}

}  // namespace

void CudaTrainBackend::attend(const AttentionJob& job) {
  if (job.out.rows > 0) attention_launch(*this, job).attend(job.out);
}

void CudaTrainBackend::attend_backward(const AttentionJob& job) {
  if (job.out.rows == 0) return;
  const Size tokens = std::ssize(job.plan.tokens());
  auto* const means = array<float>(job.out.rows);
  cuda::QueryLaunch all = attention_launch(*this, job);
  all.job.out = cuda::gradient_of(job.out);
  all.job.means = means;
  all.start_sums(
      cuda::SumBoundJob{.out = cuda::activations(job.out), .dout = all.job.out, .means = means}, 1);
  all.backward({0, tokens});
  all.add_sums(cuda::AddSumsJob{.sinks = weights().vector(job.heads.sinks),
                                .log_sums = all.job.log_sums,
                                .means = means,
                                .tokens = tokens});
}

}  // namespace kogia
