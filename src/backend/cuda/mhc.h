#pragma once

#include "backend/cuda/cuda_backend.h"

namespace kogia::cuda {

// From a projection that is given. With a norm, `x` gets the normed read.
MixingJob mixing_job(CudaBackend& gpu, const kogia::MixingJob& job, const Norm& norm = {},
                     Tensor x = {});
void run_mixing(CudaBackend& gpu, MixingJob job);

}  // namespace kogia::cuda
