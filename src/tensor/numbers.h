#pragma once

// One value at a time. These define the number formats; the kernels are tested against them.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "tensor/format.h"

namespace kogia {

float decode_f16(std::uint16_t bits);
float decode_bf16(std::uint16_t bits);
float decode_e4m3(std::uint8_t bits);  // FP8: no infinity; 0x7F and 0xFF are NaN
float decode_e2m1(std::uint8_t bits);  // FP4, in the low nibble
float decode_e8m0(std::uint8_t bits);  // a power of two; 0xFF is NaN

// The kernels read FP8's NaN, and the NaN scale of an MXFP4 block, as numbers, so whoever loads
// weights looks for them.
constexpr bool hides_nan(Format format) { return format == Format::fp8 || format == Format::mxfp4; }
bool has_hidden_nan(Format format, std::span<const std::byte> rows);
// Of values that are floats on their own. False for other formats.
bool has_non_finite(Format format, std::span<const std::byte> values);

// The largest absolute value, or NaN if there is one. On the bits, so that the loop is vectorised.
inline float largest_size(const float* values, Size count) {
  std::int32_t largest = 0;
  for (Size i = 0; i < count; ++i) {
    largest = std::max(largest, std::bit_cast<std::int32_t>(values[i]) & 0x7FFFFFFF);
  }
  return std::bit_cast<float>(largest);
}
bool all_finite(const float* values, Size count);

// To nearest, ties to even.
std::uint16_t encode_f16(float value);
std::uint16_t encode_bf16(float value);

}  // namespace kogia
