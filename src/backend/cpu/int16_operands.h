#pragma once

// Room for the operands of Int16Kernels::product.

#include "backend/cpu/kernels/kernels.h"

namespace kogia {

// Rows are an odd number of cache lines apart, so that they do not compete for cache sets.
inline View<std::int16_t> code_rows(Arena& arena, Size rows, Size cols) {
  const Size lines = divide_up(cols, 32);
  return arena.matrix<std::int16_t>(rows, 32 * (lines | 1)).first_cols(32 * lines);
}

inline Int16Slabs slabs_of(Arena& arena, Size rows, Size cols) {
  const Size stride = (rows / 2 | 1) * padding;
  return {arena.array<std::int32_t>(round_up(cols, 32) / padding * stride).data(), stride};
}

}  // namespace kogia
