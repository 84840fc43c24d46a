#pragma once

#include <cstdint>
#include <string_view>

#include "tensor/tensor.h"

namespace kogia {

enum class Format : std::uint8_t {
  f32,
  f16,
  bf16,
  fp8,   // E4M3, times a scale per block
  fp4,   // E2M1, the even column in the low nibble, times an E8M0 scale per 32 columns of a row
  e8m0,  // scales only
  i32,
  i64,
};

std::string_view format_name(Format format);
// Without scales.
Size bytes_of(Format format, Size values);

// One factor per block of a matrix. Blocks at the edges are short.
struct Scales {
  const std::byte* data = nullptr;  // [⌈rows / block_rows⌉, ⌈cols / block_cols⌉]; null for none
  Format format = Format::f32;      // f32, f16, bf16 or e8m0
  Size block_rows = 1;
  Size block_cols = 1;  // a multiple of 32
};

// A view of a row-major matrix [out, in] in its stored format, at any alignment. A vector is one
// row. `data` is null where only the shape and format are wanted.
struct Weight {
  Format format = Format::f32;
  Size rows = 0;
  Size cols = 0;
  const std::byte* data = nullptr;
  Scales scales{};
  float* grad = nullptr;  // for training, which has aligned f32 data

  [[nodiscard]] Size row_bytes() const { return bytes_of(format, cols); }
  [[nodiscard]] bool scaled() const { return format == Format::fp8 || format == Format::fp4; }
  [[nodiscard]] Size scale_cols() const { return divide_up(cols, scales.block_cols); }
  [[nodiscard]] Size scale_bytes() const;
  [[nodiscard]] Size bytes() const { return rows * row_bytes() + scale_bytes(); }

  // Columns [first, first + count) of a row, scaled. Plain and slow: the kernels' oracle.
  void decode(Size row, Size first, Size count, float* out) const;
  // The weight itself, if it is f32 and aligned. Only training may write to it.
  [[nodiscard]] Tensor floats() const {
    return {reinterpret_cast<float*>(const_cast<std::byte*>(data)), rows, cols, cols, grad};
  }
  // For i32 and i64.
  [[nodiscard]] std::int64_t integer(Size row, Size col) const;
};

// The `index`th of the unscaled values at `data`.
float decode_value(Format format, const std::byte* data, Size index);

}  // namespace kogia
