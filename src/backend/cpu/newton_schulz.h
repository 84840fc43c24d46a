#pragma once

#include "backend/cpu/cpu_backend.h"

namespace kogia {

// Both move the singular values of `x` [a, b], with a ≤ b and a Frobenius norm of 1, close to 1,
// by V4's ten steps. They give the same bits.
void orthogonalise_on_one_thread(const Kernels& kernels, Arena& scratch, FloatView x);
void orthogonalise_on_all_threads(CpuBackend& cpu, FloatView x);

}  // namespace kogia
