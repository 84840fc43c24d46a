#pragma once

#include "backend/cpu/cpu_backend.h"

namespace kogia {

// Runs float32 products that write to different places, as one job for all threads.
void gemm(CpuBackend& cpu, std::span<const Gemm> jobs);

}  // namespace kogia
