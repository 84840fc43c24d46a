#include "backend/cuda/row_chains.h"

namespace kogia {

void CudaBackend::norm(const NormJob& job) {
  cuda::RowChain chain = cuda::chain_between(job.x, job.out);
  chain.norm = {chain.written, weights_.vector(job.norm.weight).data,
                weights_.vector(job.norm.bias).data, cuda::view(job.factors).data,
                job.norm.epsilon};
  cuda::queue_chain(*this, chain);
}

}  // namespace kogia
