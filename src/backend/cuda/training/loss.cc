#include "backend/cuda/training/train_backend.h"

namespace kogia {
namespace {

cuda::LossJob loss_job(CudaBackend& gpu, Tensor logits, Tensor others,
                       std::span<const TokenId> targets, std::span<const float> weights,
                       Tensor losses) {
  return {cuda::activations(logits),           cuda::gradient_of(logits),
          cuda::activations(others),           gpu.put(targets.first(logits.rows)),
          gpu.put(weights.first(logits.rows)), cuda::view(losses).data};
}

cuda::Shape loss_shape(Tensor logits) {
  return cuda::rows_of(logits.rows, logits.cols, 32, cuda::reduction_bytes);
}

}  // namespace

void CudaTrainBackend::token_loss(const TokenLossJob& job) {
  const Scope scope(*this);
  const Tensor losses = tensor(1, job.logits.rows);
  launch(cuda::Kernel::token_loss, loss_shape(job.logits),
         loss_job(*this, job.logits, job.teacher_logits, job.targets, job.weights, losses));
  report(losses,
         [to = job.losses](Tensor all) { std::copy_n(all.host().data, all.cols, to.begin()); });
}

void CudaTrainBackend::draft_loss(const DraftLossJob& job, float weight, double& sum) {
  const Scope scope(*this);
  const Tensor losses = tensor(1, job.logits.rows);
  launch(cuda::Kernel::draft_loss, loss_shape(job.logits),
         cuda::DraftLossJob{
             loss_job(*this, job.logits, job.model_logits, job.targets, job.shares, losses),
             cuda::activations(job.confidence), cuda::gradient_of(job.confidence),
             DraftLossJob::of_target, DraftLossJob::of_distance, weight});
  report_sum(losses, 1, sum);
}

}  // namespace kogia
