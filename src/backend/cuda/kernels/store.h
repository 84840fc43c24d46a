// Floats to a stream's rows, with the host's bits.

namespace kogia::cuda::kernels {

// In place, in the host's order of steps.
KOGIA_DEVICE void hadamard(RowThreads threads, float* values, int cols) {
  const int size = cols & -cols;
  const float shrink = 1 / sqrtf(static_cast<float>(size));
  KOGIA_UNROLL_NONE
  for (int half = 1; half < size; half *= 2) {
    threads.sync();
    const float factor = half == 2 ? shrink : 1;
    KOGIA_UNROLL_NONE
    for (int pair = threads.index; pair < cols / 2; pair += threads.count) {
      const int i = 2 * pair - (pair & (half - 1));
      const float a = values[i];
      const float b = values[i + half];
      values[i] = (a + b) * factor;
      values[i + half] = (a - b) * factor;
    }
  }
  threads.sync();
}

KOGIA_DEVICE void write_f16(Word bits, std::byte* at) {
  at[0] = static_cast<std::byte>(bits & 0xFF);
  at[1] = static_cast<std::byte>(bits >> 8 & 0xFF);
}

// These take a warp. NaN is the largest, so that it reaches the scale.
KOGIA_DEVICE float largest_size(const float* values, int count) {
  Word largest = 0;
  KOGIA_UNROLL_4
  for (int i = lane_index(); i < count; i += warp_lanes) {
    largest = size_bits(values[i]) > largest ? size_bits(values[i]) : largest;
  }
  return float_of(max_word(largest));
}

KOGIA_DEVICE void write_codes(const float* values, int count, float factor, std::byte* codes) {
  KOGIA_UNROLL_NONE
  for (int i = lane_index(); i < count; i += warp_lanes) {
    codes[i] = static_cast<std::byte>(bits_of(values[i] * factor + rounder) & 0xFF);
  }
}

KOGIA_DEVICE void write_int8(const float* values, int count, float largest, std::byte* codes,
                             std::byte* scale) {
  Word bits = pack_f16(largest / 127, 0);
  if (from_f16(bits) < largest / 127) ++bits;
  if (lane_index() == 0) write_f16(bits, scale);
  write_codes(values, count, bits > 0 ? 1 / from_f16(bits) : 0, codes);
}

KOGIA_DEVICE Word to_e2m1(float value) {
  const float size = fabsf(value);
  const int below = int{size <= 0.25F} + int{size < 0.75F} + int{size <= 1.25F} +
                    int{size < 1.75F} + int{size <= 2.5F} + int{size < 3.5F} + int{size <= 5};
  return (value < 0 ? 15 : 7) - below;
}

KOGIA_DEVICE Word nvfp4_scale(float largest) {
  if (!is_finite(largest)) return 0x7F;
  const float scale = fminf(fmaxf(largest / 6, 0x1p-9F), 448);
  if (scale < 0x1p-6F) return bits_of(scale * 0x1p9F + rounder) & 15;
  const Word bits = bits_of(scale) - (120U << 23);
  return (bits + 0x7FFFF + (bits >> 20 & 1)) >> 20;
}

// A lane has one column, so a warp has two groups.
KOGIA_DEVICE void write_nvfp4(const float* x, int width, int col, std::byte* row) {
  const float value = col < width ? x[col] : 0;
  Word largest = size_bits(value);
  KOGIA_UNROLL_ALL
  for (int mask = 1; mask < nvfp4_group; mask *= 2) {
    const Word other = shuffle(largest, lane_index() ^ mask);
    largest = other > largest ? other : largest;
  }
  const Word scale = nvfp4_scale(float_of(largest));
  const Word code = to_e2m1(value / from_f16(nvfp4_factor(scale)));
  const Word next = shuffle(code, lane_index() ^ 2);
  if (col >= width) return;
  if (col % 4 < 2) row[nvfp4_byte(col)] = static_cast<std::byte>(code | next << 4);
  if (col % nvfp4_group == 0) row[width / 2 + col / nvfp4_group] = static_cast<std::byte>(scale);
}

KOGIA_DEVICE void write_mxfp4(const float* values, float row_largest, std::byte* block) {
  const float own = fmaxf(largest_size(values, 32), 6 * 0x1p-125F);
  const float largest = own > row_largest / 8 ? own : row_largest / 8;
  const int exponent = least(static_cast<int>((size_bits(largest / 6) + 0x7FFFFF) >> 23), 255);
  const Word code = to_e2m1(values[lane_index()] * from_e8m0(most(254 - exponent, 0)));
  const Word partner = shuffle(code, lane_index() ^ 16);
  if (lane_index() < 16) block[1 + lane_index()] = static_cast<std::byte>(code | partner << 4);
  if (lane_index() == 0) block[0] = static_cast<std::byte>(exponent);
}

// A warp takes each group of columns. A Hadamard transform works in place.
KOGIA_DEVICE void write_stored(RowThreads threads, const RowFormat& layout, float* x,
                               std::byte* row) {
  const int width = layout.width;
  const int coded = layout.int8_width;
  if (layout.format == Format::f32) {
    threads.write(x, {0, width}, {row}, 0);
  } else if (layout.format == Format::f16) {
    KOGIA_UNROLL_NONE
    for (int i = threads.warp() * int8_group; i < coded; i += threads.warps() * int8_group) {
      const int count = least(int8_group, coded - i);
      write_int8(x + i, count, largest_size(x + i, count), row + i,
                 row + coded + i / int8_group * 2);
    }
    KOGIA_UNROLL_NONE
    for (int i = threads.index; i < width - coded; i += threads.count) {
      write_f16(pack_f16(x[coded + i], 0), row + int8_bytes(layout) + 2 * i);
    }
  } else if (layout.format == Format::nvfp4) {
    KOGIA_UNROLL_NONE
    for (int first = threads.warp() * warp_lanes; first < width; first += threads.count) {
      write_nvfp4(x, width, first + lane_index(), row);
    }
  } else {
    if (layout.hadamard) hadamard(threads, x, width);
    const float largest = largest_size(x, width);
    KOGIA_UNROLL_NONE
    for (int block = threads.warp(); block < width / 32; block += threads.warps()) {
      if (layout.format == Format::mxfp4) {
        write_mxfp4(x + 32 * block, largest, row + 17 * block);
      } else {
        write_int8(x + 32 * block, 32, largest, row + 34 * block + 2, row + 34 * block);
      }
    }
  }
}

}  // namespace kogia::cuda::kernels
