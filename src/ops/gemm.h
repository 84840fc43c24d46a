#pragma once

#include "ops/pass.h"

namespace kogia {

// Runs float32 products that write to different places, as one job for all threads.
void gemm(Device& device, std::span<const Gemm> jobs);

}  // namespace kogia
