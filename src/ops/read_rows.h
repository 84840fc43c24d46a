#pragma once

#include <cstring>

#include "ops/pass.h"

namespace kogia {

// Copies columns of a cached row out as floats.
inline void read_row(const Kernels& kernels, const Rows& rows, Place place, Size first, Size count,
                     float* out) {
  if (rows.stream.format == Format::f16)
    return kernels.decode_f16(rows.row(place) + 2 * first, count, out);
  std::memcpy(out, rows.row(place) + 4 * first, 4 * count);
}

// Asks for those columns ahead of time: rows are scattered, so the processor cannot guess them.
inline void prefetch_row(const Rows& rows, Place place, Size first, Size count) {
  const Size value_bytes = rows.stream.format == Format::f32 ? 4 : 2;
  const std::byte* const start = rows.row(place) + first * value_bytes;
  for (Size at = 0; at < count * value_bytes; at += 64) __builtin_prefetch(start + at);
}

// Rows padded with zeros, and a cache line apart so that columns do not compete for cache sets.
inline Tensor padded_zeros(Arena& arena, Size rows, Size cols) {
  const Size padded = round_up(cols, padding);
  return arena.zeros(rows, padded + padding).first_cols(padded);
}

}  // namespace kogia
