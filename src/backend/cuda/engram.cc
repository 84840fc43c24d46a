#include "backend/cuda/cuda_backend.h"

namespace kogia {

void CudaBackend::expect_rows(const Weight& table, std::span<const std::int32_t> rows) {
  cpu_.expect_rows(table, rows);
}

// The table stays with the host, which needs the ids, so no step with one is queued ahead.
void CudaBackend::look_up(const Weight& table, std::span<const std::int32_t> rows, Tensor out) {
  need_host();
  const Arena::Scope scope(arena());
  const Tensor values = cpu_.tensor(out.rows, out.cols);
  cpu_.look_up(table, rows, values);
  queue_.upload({out.data, values.data, out.offset_bytes(out.rows * out.cols)});
}

cuda::AddGatedJob CudaBackend::gated_job(Tensor residual, const GateJob& job) const {
  return {cuda::view(residual),
          cuda::view(job.keys),
          cuda::view(job.value),
          weights_.vector(job.gate.query_weight),
          weights_.vector(job.gate.key_weight),
          job.gate.epsilon,
          StreamGate::least_agreement};
}

void CudaBackend::add_gated(const GateJob& job) {
  if (job.out.data != job.residual.data) copy(job.residual, job.out);
  launch(cuda::Kernel::add_gated,
         cuda::rows_of(job.out.rows * job.gate.query_weight.rows, job.value.cols, 8,
                       cuda::reduction_bytes),
         gated_job(job.out, job));
}

}  // namespace kogia
