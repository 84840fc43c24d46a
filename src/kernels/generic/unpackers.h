// One small unpacker per stored format. Each turns one step of a row, `bytes` long, into vectors.
// A step has `scale_count` scales of `scale_size` bytes beside it.

// ---- To floats, two vectors a step.

constexpr Size float_step = Size{2} * lanes;

struct Unscaled {
  static constexpr Size scale_count = 0;
  static constexpr Size scale_size = 0;
};

struct F32 : Unscaled {
  static constexpr Size bytes = 4 * float_step;
  KOGIA_INLINE static Pair unpack(const std::byte* at) { return {load(at), load(at + bytes / 2)}; }
};

struct F16 : Unscaled {
  static constexpr Size bytes = 2 * float_step;
  KOGIA_INLINE static Pair unpack(const std::byte* at) {
    return {load_f16(at), load_f16(at + bytes / 2)};
  }
};

struct Bf16 : Unscaled {
  static constexpr Size bytes = 2 * float_step;
  KOGIA_INLINE static Pair unpack(const std::byte* at) {
    return {load_bf16(at), load_bf16(at + bytes / 2)};
  }
};

struct Fp8 {
  static constexpr Size bytes = float_step;
  static constexpr Size scale_count = 1;  // decoded beforehand, as a block's rows share it
  static constexpr Size scale_size = sizeof(float);
  static constexpr float factor = 256;  // goes into the block's scale
  KOGIA_INLINE static Pair unpack(const std::byte* at) { return load_fp8(at); }
};

template <class Type>
KOGIA_INLINE void decode_steps(const std::byte* row, Size first, Size steps, float factor,
                               float* out) {
  const std::byte* const start = row + first * Type::bytes / float_step;
  for (Size step = 0; step < steps; ++step) {
    const Pair pair = Type::unpack(start + step * Type::bytes);
    store(out + step * float_step, pair.low * factor);
    store(out + step * float_step + lanes, pair.high * factor);
  }
}

inline float block_scale(const Weight& weight, Size row, Size block) {
  const Scales& scales = weight.scales;
  return decode_value(scales.format, scales.data,
                      row / scales.block_rows * weight.scale_cols() + block);
}

inline void decode(const Weight& weight, Size row, Size first, Size count, float* out) {
  Size steps = count / float_step;
  if (weight.format == Format::f16) {
    decode_steps<F16>(weight.data + row * weight.cols * 2, first, steps, 1, out);
  } else if (weight.format == Format::f32) {
    decode_steps<F32>(weight.data + row * weight.cols * 4, first, steps, 1, out);
  } else if (weight.format == Format::bf16) {
    decode_steps<Bf16>(weight.data + row * weight.cols * 2, first, steps, 1, out);
  } else if (weight.format == Format::fp8) {
    const Size width = weight.scales.block_cols;
    for (Size done = 0; done < steps * float_step;) {
      const Size block = (first + done) / width;
      const Size end = std::min(steps * float_step, (block + 1) * width - first);
      decode_steps<Fp8>(weight.data + row * weight.cols, first + done, (end - done) / float_step,
                        block_scale(weight, row, block) * Fp8::factor, out + done);
      done = end;
    }
  } else {
    steps = 0;
  }
  const Size done = steps * float_step;
  if (done < count) weight.decode(row, first + done, count - done, out + done);
}

// ---- To small integers. A step is one block of 32 values for each lane, so a block's scale is
// applied once per eight dot products, and the stored layout needs no repacking.

constexpr Size block_values = 32;
constexpr Size int8_step = block_values * lanes;

struct Blocks {
  Ints codes[8];  // four values of each block; value = (code − offset) · scale
  Floats scales;
};

// The same 16 bytes across a vector, for `lookup`.
constexpr auto repeated(const std::array<std::int8_t, 16>& bytes) {
  std::array<std::int8_t, sizeof(Ints)> all{};
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = bytes[i % 16];
  return all;
}

struct Fp4 {
  static constexpr Size bytes = int8_step / 2;
  static constexpr Size scale_count = lanes;
  static constexpr Size scale_size = 1;
  static constexpr int offset = 12;
  static constexpr auto doubled =
      repeated({12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0});

  KOGIA_INLINE static Blocks unpack(const std::byte* at, const std::byte* scales) {
    const auto values = load<Ints>(doubled.data());
    Ints words[4];
    load_blocks(at, block_values / 2, words);
    Blocks blocks;
    KOGIA_UNROLL
    for (Size j = 0; j < 4; ++j) {
      blocks.codes[2 * j] = lookup(values, words[j] & 0x0F0F0F0F);
      blocks.codes[2 * j + 1] = lookup(values, words[j] >> 4 & 0x0F0F0F0F);
    }
    blocks.scales = cast<Floats>(load_bytes(scales) << 23) * 0.5F;
    return blocks;
  }
};

// ---- Four rows of weights at a time.

constexpr Size cache_line = 64;

// Some whole steps of four rows.
struct Stretch {
  const std::byte* values[4];
  const std::byte* scales[4];
  Size steps;
  Size ahead;  // bytes from a value to the one to prefetch
};

// A span of four rows: the steps in place, then a zero-padded copy of a last, partial one.
using Span = std::array<Stretch, 2>;

template <class Type>
KOGIA_INLINE void prefetch_step(const Stretch& stretch, int row, Size step) {
  if (step * Type::bytes % cache_line != 0 && Type::bytes < cache_line) return;
  KOGIA_UNROLL
  for (Size line = 0; line < Type::bytes; line += cache_line) {
    __builtin_prefetch(stretch.values[row] + step * Type::bytes + line + stretch.ahead);
  }
}
