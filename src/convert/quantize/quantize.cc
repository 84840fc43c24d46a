#include "convert/quantize/quantize.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <stdexcept>

#include "convert/quantize/scale_search.h"
#include "tensor/numbers.h"

namespace kogia {
namespace search {
namespace {

using Values = std::span<const float>;
using Byte = std::uint8_t;

constexpr float largest_f16 = 65504;

// Small scales are subnormal in float16 and so have few bits. Rounding one down would clip the
// largest values, so it goes up instead.
float storable(float scale) {
  const std::uint16_t bits = encode_f16(scale);
  const float nearest = decode_f16(bits);
  return std::abs(nearest) < 0.999F * std::abs(scale) ? decode_f16(bits + 1) : nearest;
}

void put_f16(float value, Byte* out) {
  const std::uint16_t bits = encode_f16(value);
  std::memcpy(out, &bits, sizeof(bits));
}

// Keeps in `peak` the value of the largest magnitude.
void raise_peak(float& peak, Lanes values) {
  for (int lane = 0; lane < lanes; ++lane) {
    if (std::abs(values[lane]) > std::abs(peak)) peak = values[lane];
  }
}

// A block is a float16 scale and 32 signed codes. −128 is left out: kernels negate codes.
std::optional<double> quantize_q8_0(Values values, Byte* out) {
  constexpr Levels levels{-127, 127};
  const Blocks<32> blocks(values);
  const Lanes peak = magnitude(blocks.peak());
  Best best;
  for (const float peak_code : {127.0F, 126.0F, 125.0F, 124.0F, 123.0F, 122.0F}) {
    Grid grid;
    for (int lane = 0; lane < lanes; ++lane) {
      if (peak[lane] > levels.most * largest_f16) return std::nullopt;
      grid.scale[lane] = storable(std::min(peak[lane] / peak_code, largest_f16));
    }
    best.offer(grid, blocks.error(grid, levels));
  }
  const auto codes = blocks.codes(best.grid, levels);
  for (int lane = 0; lane < std::ssize(values) / 32; ++lane, out += 34) {
    put_f16(best.grid.scale[lane], out);
    for (int i = 0; i < 32; ++i) out[2 + i] = static_cast<int>(codes[i][lane]);
  }
  return total(best.error);
}

// The E2M1 value nearest to x ≥ 0. Its steps double at 2 and at 4.
Lanes nearest_e2m1(Lanes x) {
  return rounded(lesser(x, all(6)), x < 2 ? all(0.5) : x < 4 ? all(1) : all(2));
}

// A block is an E8M0 scale and 16 bytes, with value j in byte j's low nibble and j + 16 above it.
std::optional<double> quantize_mxfp4(Values values, Byte* out) {
  const Blocks<32> blocks(values);
  // The power of two that puts the peak in [4, 8), kept where its neighbours are finite and normal.
  Lanes unit{};
  for (int lane = 0; lane < lanes; ++lane) {
    const int exponent = std::ilogb(std::max(std::abs(blocks.peak()[lane]), 0x1p-123F)) - 2;
    unit[lane] = std::ldexp(1.0F, std::min(exponent, 124));
  }
  Best best;  // its errors are in units, whose squares may not fit a float
  for (const float multiple : {1.0F, 2.0F, 0.5F}) {
    const Lanes factor = 1 / (unit * multiple);
    Lanes error{};
    for (const Lanes value : blocks.x) {
      const Lanes scaled = magnitude(value) * factor;
      const Lanes miss = scaled - nearest_e2m1(scaled);
      error += miss * miss;
    }
    best.offer({unit * multiple}, error * multiple * multiple);
  }
  const Lanes factor = 1 / best.grid.scale;
  std::array<Lanes, 32> codes;
  for (int i = 0; i < 32; ++i) {
    const Lanes level = nearest_e2m1(magnitude(blocks.x[i]) * factor);
    const Lanes index = lesser(lesser(2 * level, level + 2), all(7));
    codes[i] = blocks.x[i] < 0 ? index + 8 : index;
  }
  double error = 0;
  for (int lane = 0; lane < std::ssize(values) / 32; ++lane, out += 17) {
    out[0] = std::ilogb(best.grid.scale[lane]) + 127;
    for (int j = 0; j < 16; ++j)
      out[1 + j] = static_cast<int>((codes[j] + 16 * codes[j + 16])[lane]);
    error += double{best.error[lane]} * unit[lane] * unit[lane];
  }
  return error;
}

// The K formats cut 256 values into small blocks, whose scales are whole multiples of one float16.
// Each small block first gets the grid that suits it, and then the best stored one near that.
template <int Count>
struct StoredGrids {
  static constexpr int blocks = 256 / Count;

  std::array<int, blocks> scales{};
  std::array<int, blocks> offsets{};
  std::array<int, 256> codes{};
  double error = 0;

  // Of the `group`th four blocks. `unit` is what a stored scale or offset of 1 stands for.
  void settle(int group, const Blocks<Count>& values, const Grid& wanted, const Grid& unit,
              Levels multiples, Levels levels) {
    const int offset_reach = unit.offset[0] > 0 ? 1 : 0;
    Best best;  // in units
    for (const float scale_step : {0.0F, -1.0F, 1.0F}) {
      for (int offset_step = -offset_reach; offset_step <= offset_reach; ++offset_step) {
        const Grid trial{
            multiples.nearest(wanted.scale * inverse(unit.scale) + scale_step),
            multiples.nearest(wanted.offset * inverse(unit.offset) + all(offset_step))};
        best.offer(trial, values.error(times(trial, unit), levels));
      }
    }
    const auto chosen = values.codes(times(best.grid, unit), levels);
    for (int lane = 0; lane < lanes; ++lane) {
      const int block = group * lanes + lane;
      scales[block] = static_cast<int>(best.grid.scale[lane]);
      offsets[block] = static_cast<int>(best.grid.offset[lane]);
      for (int i = 0; i < Count; ++i) codes[block * Count + i] = static_cast<int>(chosen[i][lane]);
    }
    error += total(best.error);
  }

  static Grid times(const Grid& a, const Grid& b) {
    return {a.scale * b.scale, a.offset * b.offset};
  }
};

Grid best_offset_grid(const Blocks<32>& blocks, Levels levels) {
  Best best{{(blocks.high - blocks.low) / levels.most, -blocks.low}};
  // How many steps the lowest and the highest value lie outside the grid.
  for (const float below : {-0.3F, 0.0F, 0.3F, 0.6F}) {
    for (const float above : {-0.3F, 0.0F, 0.3F, 0.6F}) {
      const Lanes scale = (blocks.high - blocks.low) / (levels.most + below + above);
      blocks.refit<true>({scale, -blocks.low - below * scale}, levels, best);
    }
  }
  blocks.refit<true>(Grid(best.grid), levels, best);
  return best.grid;
}

// A scale's sign puts the peak on the side that has one more level.
template <int Count>
Grid best_signed_grid(const Blocks<Count>& blocks, Levels levels) {
  const Lanes peak = blocks.peak();
  Best best{{peak / levels.least}};
  for (int trial = 0; trial < 16; ++trial) {
    const float peak_code = levels.least - 0.4F + 0.4F * static_cast<float>(trial);
    blocks.template refit<false>({peak / peak_code}, levels, best);
  }
  return best.grid;
}

// A block is a float16 scale, in Q5_1 a float16 minimum, the 32 codes' fifth bits, and 16 bytes
// with the rest of codes j and j + 16. Q5_0's codes are stored plus 16.
template <bool WithOffset>
std::optional<double> quantize_q5(Values values, Byte* out) {
  constexpr Levels levels = WithOffset ? Levels{0, 31} : Levels{-16, 15};
  const Blocks<32> blocks(values);
  if (!blocks.has_finite_range()) return std::nullopt;
  Grid grid = WithOffset ? best_offset_grid(blocks, levels) : best_signed_grid(blocks, levels);
  for (int lane = 0; lane < lanes; ++lane) {
    if (std::max(std::abs(grid.scale[lane]), grid.offset[lane]) > largest_f16) return std::nullopt;
    grid.scale[lane] = storable(grid.scale[lane]);
    grid.offset[lane] = decode_f16(encode_f16(grid.offset[lane]));
  }
  const auto codes = blocks.codes(grid, levels);
  for (int lane = 0; lane < std::ssize(values) / 32; ++lane, out += 20) {
    put_f16(grid.scale[lane], out);
    if (WithOffset) put_f16(-grid.offset[lane], out + 2);
    out += WithOffset ? 4 : 2;
    std::fill_n(out, 20, 0);
    for (int i = 0; i < 32; ++i) {
      const int code = static_cast<int>(codes[i][lane] - levels.least);
      out[i / 8] |= code >> 4 << i % 8;
      out[4 + i % 16] |= (code & 15) << i / 16 * 4;
    }
  }
  return total(blocks.error(grid, levels));
}

// Two float16 units, eight 6-bit scales and offsets in 12 bytes, in Q5_K 32 bytes of fifth bits,
// and four bits of each of 256 unsigned codes.
template <int Bits>
std::optional<double> quantize_offset_k(Values values, Byte* out) {
  constexpr Levels levels{0, (1 << Bits) - 1};
  constexpr Levels multiples{0, 63};
  const std::array groups{Blocks<32>(values), Blocks<32>(values.subspan(128))};
  std::array<Grid, 2> wanted;
  float scale = 0;
  float offset = 0;
  for (int group = 0; group < 2; ++group) {
    if (!groups[group].has_finite_range()) return std::nullopt;
    wanted[group] = best_offset_grid(groups[group], levels);
    raise_peak(scale, wanted[group].scale / multiples.most);
    raise_peak(offset, wanted[group].offset / multiples.most);
  }
  if (std::max(std::abs(scale), offset) > largest_f16) return std::nullopt;
  const Grid unit{all(storable(scale)), all(storable(offset))};
  StoredGrids<32> stored;
  for (int group = 0; group < 2; ++group) {
    stored.settle(group, groups[group], wanted[group], unit, multiples, levels);
  }

  put_f16(unit.scale[0], out);
  put_f16(unit.offset[0], out + 2);
  // The last four blocks' top two bits ride on the first four's bytes.
  for (int i = 0; i < 4; ++i) {
    out[4 + i] = stored.scales[i] | (stored.scales[i + 4] >> 4) << 6;
    out[8 + i] = stored.offsets[i] | (stored.offsets[i + 4] >> 4) << 6;
    out[12 + i] = (stored.scales[i + 4] & 15) | (stored.offsets[i + 4] & 15) << 4;
  }
  out += 16;
  if (Bits == 5) {
    std::fill_n(out, 32, 0);
    for (int i = 0; i < 256; ++i) out[i % 32] |= stored.codes[i] >> 4 << i / 32;
    out += 32;
  }
  for (int pair = 0; pair < 4; ++pair) {
    const int* const codes = &stored.codes[64 * pair];
    for (int i = 0; i < 32; ++i) out[32 * pair + i] = (codes[i] & 15) | (codes[32 + i] & 15) << 4;
  }
  return stored.error;
}

// The codes + 32 as 128 bytes of low nibbles and 64 of high bits, 16 signed scales, and their unit.
std::optional<double> quantize_q6_k(Values values, Byte* out) {
  constexpr Levels levels{-32, 31};
  constexpr Levels multiples{-128, 127};
  const std::array groups{Blocks<16>(values), Blocks<16>(values.subspan(64)),
                          Blocks<16>(values.subspan(128)), Blocks<16>(values.subspan(192))};
  std::array<Grid, 4> wanted;
  float scale = 0;
  for (int group = 0; group < 4; ++group) {
    wanted[group] = best_signed_grid(groups[group], levels);
    raise_peak(scale, wanted[group].scale / multiples.least);
  }
  if (std::abs(scale) > largest_f16) return std::nullopt;
  const Grid unit{all(storable(scale))};
  StoredGrids<16> stored;
  for (int group = 0; group < 4; ++group) {
    stored.settle(group, groups[group], wanted[group], unit, multiples, levels);
  }

  for (int& code : stored.codes) code += 32;
  for (int half = 0; half < 2; ++half) {
    const int* const codes = &stored.codes[128 * half];
    for (int i = 0; i < 64; ++i) out[64 * half + i] = (codes[i] & 15) | (codes[64 + i] & 15) << 4;
    for (int i = 0; i < 32; ++i) {
      out[128 + 32 * half + i] = codes[i] >> 4 | (codes[32 + i] >> 4) << 2 |
                                 (codes[64 + i] >> 4) << 4 | (codes[96 + i] >> 4) << 6;
    }
  }
  std::copy(stored.scales.begin(), stored.scales.end(), out + 192);
  put_f16(unit.scale[0], out + 208);
  return stored.error;
}

using Quantizer = std::optional<double> (*)(Values, Byte*);

Quantizer quantizer_for(Format format) {
  if (format == Format::q8_0) return quantize_q8_0;
  if (format == Format::q5_0) return quantize_q5<false>;
  if (format == Format::q5_1) return quantize_q5<true>;
  if (format == Format::q4_k) return quantize_offset_k<4>;
  if (format == Format::q5_k) return quantize_offset_k<5>;
  if (format == Format::q6_k) return quantize_q6_k;
  if (format == Format::mxfp4) return quantize_mxfp4;
  throw std::logic_error("this format has no quantizer");
}

}  // namespace
}  // namespace search

std::optional<double> quantize(Format format, std::span<const float> values, std::byte* out) {
  const search::Quantizer encode = search::quantizer_for(format);
  const Size step = std::max(facts(format).block_values, search::Blocks<32>::size);
  double error = 0;
  for (Size first = 0; first < std::ssize(values); first += step) {
    const std::optional<double> more =
        encode(values.subspan(first, std::min(step, std::ssize(values) - first)),
               reinterpret_cast<std::uint8_t*>(out + bytes_of(format, first)));
    if (!more) return std::nullopt;
    error += *more;
  }
  return error;
}

void nibbles_to_blocks(const Weight& weight, Size row, std::byte* out) {
  constexpr std::byte low{0x0F};
  const std::byte* codes = weight.data + row * weight.row_bytes();
  for (Size col = 0; col < weight.cols; col += 32, codes += 16) {
    const Size scale = row * weight.scale_cols() + col / weight.scales.block_cols;
    if (weight.format == Format::fp4) {
      *out++ = weight.scales.data[scale];
    } else {
      const std::uint16_t half = encode_f16(weight.scale(scale));
      out = std::copy_n(reinterpret_cast<const std::byte*>(&half), sizeof half, out);
    }
    for (int i = 0; i < 8; ++i) {
      *out++ = (codes[i] & low) | codes[8 + i] << 4;
      *out++ = codes[i] >> 4 | (codes[8 + i] & ~low);
    }
  }
}

}  // namespace kogia
