#pragma once

#include "backend/cpu/cpu_backend.h"

namespace kogia {

// out = input · (rows [first_row, first_row + out.cols) of weight)ᵀ.
struct RowProduct {
  const Weight* weight = nullptr;
  Size first_row = 0;
  FloatView input;
  FloatView out;
  const std::int32_t* chosen = nullptr;  // if set, the row of `input` for each row of `out`
};

// Runs products with weights in any stored format as one job, which the profile calls `name`.
// Neighbours with the same input pack it once.
void multiply_stored(CpuBackend& cpu, std::span<const RowProduct> products, Arithmetic limit,
                     std::string_view name);

// A matrix that runs from its file is searched at its first use, if its format hides NaN.
void check_for_hidden_nan(CpuBackend& cpu, const Weight& weight);

}  // namespace kogia
