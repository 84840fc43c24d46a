#pragma once

#include "backend/cpu/matmul/stored_matmul.h"

namespace kogia {

// Those of a frozen weight are decoded into the arena.
FloatView float_rows(CpuBackend& cpu, const Weight& weight, Size first, Size count);

// Adds the result's gradient, times a weight in its stored format, to the input's gradient.
void frozen_backward(CpuBackend& cpu, const RowProduct& product);

}  // namespace kogia
