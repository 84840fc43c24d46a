#include "tensor/numbers.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace kogia {
namespace {

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

float small_float(bool negative, int exponent, int mantissa, int mantissa_bits, int bias) {
  const int whole = exponent == 0 ? mantissa : mantissa + (1 << mantissa_bits);
  const int power = (exponent == 0 ? 1 : exponent) - bias - mantissa_bits;
  const float magnitude = static_cast<float>(whole) * std::bit_cast<float>((power + 127) << 23);
  return negative ? -magnitude : magnitude;
}

// Whether any value has all the bits of `mask`. With no early exit, so that it is vectorised.
template <class Bits>
bool any_has_bits(std::span<const std::byte> values, Bits mask) {
  Bits largest = 0;
  for (std::size_t i = 0; i < values.size() / sizeof(Bits); ++i) {
    Bits bits;
    std::memcpy(&bits, values.data() + i * sizeof(Bits), sizeof(Bits));
    largest = std::max<Bits>(largest, bits & mask);
  }
  return largest == mask;
}

bool has_fp8_nan(std::span<const std::byte> codes) {
  return any_has_bits<std::uint8_t>(codes, 0x7F);
}

}  // namespace

float decode_f16(std::uint16_t bits) {
  if ((bits & 0x7C00) == 0x7C00) {
    return std::bit_cast<float>((bits & 0x8000U) << 16 | 0x7F800000U | (bits & 0x3FFU) << 13);
  }
  return small_float(bits >> 15 != 0, bits >> 10 & 31, bits & 0x3FF, 10, 15);
}

float decode_bf16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

float decode_e4m3(std::uint8_t bits) {
  if ((bits & 0x7F) == 0x7F) return not_a_number;
  return small_float(bits >> 7 != 0, bits >> 3 & 15, bits & 7, 3, 7);
}

float decode_e2m1(std::uint8_t bits) {
  static constexpr std::array<float, 16> values = {0,     0.5,  1,  1.5,  2,  3,  4,  6,
                                                   -0.0F, -0.5, -1, -1.5, -2, -3, -4, -6};
  return values[bits & 15];
}

float decode_e8m0(std::uint8_t bits) {
  if (bits == 0xFF) return not_a_number;
  return bits == 0 ? 0x1p-127F : std::bit_cast<float>(std::uint32_t{bits} << 23);
}

bool all_finite(const float* values, Size count) {
  return std::isfinite(largest_size(values, count));
}

bool has_hidden_nan(Format format, std::span<const std::byte> rows) {
  if (format != Format::mxfp4) return format == Format::fp8 && has_fp8_nan(rows);
  for (Size block = 0; block < std::ssize(rows); block += facts(Format::mxfp4).block_bytes) {
    if (rows[block] == std::byte{0xFF}) return true;
  }
  return false;
}

bool has_non_finite(Format format, std::span<const std::byte> values) {
  if (format == Format::f32) return any_has_bits<std::uint32_t>(values, 0x7F800000);
  if (format == Format::f16) return any_has_bits<std::uint16_t>(values, 0x7C00);
  if (format == Format::bf16) return any_has_bits<std::uint16_t>(values, 0x7F80);
  if (format == Format::e8m0) return any_has_bits<std::uint8_t>(values, 0xFF);
  return format == Format::fp8 && has_fp8_nan(values);
}

std::uint16_t encode_f16(float value) {
  const std::uint32_t sign = std::bit_cast<std::uint32_t>(value) >> 16 & 0x8000;
  const float magnitude = std::abs(value);
  if (std::isnan(value)) return 0x7E00;
  if (magnitude >= 65520) return sign | 0x7C00;
  if (magnitude < 0x1p-14F) return sign | static_cast<int>(std::nearbyint(magnitude * 0x1p24F));
  const std::uint32_t bits = std::bit_cast<std::uint32_t>(magnitude) - (112U << 23);
  return sign | (bits + 0xFFF + (bits >> 13 & 1)) >> 13;
}

std::uint16_t encode_bf16(float value) {
  if (std::isnan(value)) return 0x7FC0;
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

}  // namespace kogia
