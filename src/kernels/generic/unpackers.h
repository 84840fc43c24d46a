// One small unpacker per stored format. Each turns one step of a row, `bytes` long, into vectors.
// A step has `scale_count` scales of `scale_size` bytes beside it.

// ---- To floats, four vectors a step.

constexpr Size float_step = Size{4} * lanes;

struct Quad {
  Floats vectors[4];
};

template <Size value_bytes, Floats (*load_vector)(const std::byte*)>
struct Unscaled {
  static constexpr Size bytes = value_bytes * float_step;
  static constexpr Size scale_count = 0;
  static constexpr Size scale_size = 0;

  KOGIA_INLINE static Floats in_order(const std::byte* row, Size column) {
    return load_vector(row + column * value_bytes);
  }
  KOGIA_INLINE static Quad unpack(const std::byte* at, const std::byte* /*scales*/) {
    return {{in_order(at, 0), in_order(at, lanes), in_order(at, Size{2} * lanes),
             in_order(at, Size{3} * lanes)}};
  }
};

KOGIA_INLINE Floats load_f32(const std::byte* data) { return load(data); }

using F32 = Unscaled<4, load_f32>;
using F16 = Unscaled<2, load_f16>;
using Bf16 = Unscaled<2, load_bf16>;

// Shifting E4M3's bits into place gives its value times 2⁻¹²⁰, subnormals included, twice as
// fast as a conversion through float16. The NaN code reads as 480.
struct Fp8 {
  static constexpr Size bytes = float_step;
  static constexpr Size scale_count = lanes;  // decoded beforehand, as a block's rows share them
  static constexpr Size scale_size = sizeof(float);
  static constexpr float factor = 0x1p120F;  // goes into the scales

  KOGIA_INLINE static Floats from_top(Ints shifted) {
    return cast<Floats>(shifted & static_cast<std::int32_t>(0x87F00000));
  }
  KOGIA_INLINE static Floats in_order(const std::byte* row, Size column) {
    return from_top(load_bytes(row + column) << 24 >> 4);
  }
  // Vector j has every fourth value from j on: Packing::floats_by_four.
  KOGIA_INLINE static Quad unpack(const std::byte* at, const std::byte* scales) {
    const auto odd = cast<Ints>(load<Shorts>(at) >> 4);
    const auto even = cast<Ints>(load<Shorts>(at) << 8 >> 4);
    const Floats scale = load(scales);
    return {{from_top(even << 16) * scale, from_top(odd << 16) * scale, from_top(even) * scale,
             from_top(odd) * scale}};
  }
};

template <class Type>
KOGIA_INLINE void decode_vectors(const std::byte* row, Size first, Size count, float factor,
                                 float* out) {
  for (Size i = 0; i < count; i += lanes) store(out + i, Type::in_order(row, first + i) * factor);
}

inline float block_scale(const Weight& weight, Size row, Size block) {
  const Scales& scales = weight.scales;
  return decode_value(scales.format, scales.data,
                      row / scales.block_rows * weight.scale_cols() + block);
}

inline void decode(const Weight& weight, Size row, Size first, Size count, float* out) {
  Size whole = count / lanes * lanes;
  if (weight.format == Format::f16) {
    decode_vectors<F16>(weight.data + row * weight.cols * 2, first, whole, 1, out);
  } else if (weight.format == Format::f32) {
    decode_vectors<F32>(weight.data + row * weight.cols * 4, first, whole, 1, out);
  } else if (weight.format == Format::bf16) {
    decode_vectors<Bf16>(weight.data + row * weight.cols * 2, first, whole, 1, out);
  } else if (weight.format == Format::fp8) {
    const Size width = weight.scales.block_cols;
    for (Size done = 0, end = 0; done < whole; done = end) {
      const Size block = (first + done) / width;
      end = std::min(whole, (block + 1) * width - first);
      decode_vectors<Fp8>(weight.data + row * weight.cols, first + done, end - done,
                          block_scale(weight, row, block) * Fp8::factor, out + done);
    }
  } else {
    whole = 0;
  }
  if (whole < count) weight.decode(row, first + whole, count - whole, out + whole);
}

inline void decode_rows(const Weight& weight, Size first_row, Tensor out, Arena& /*scratch*/) {
  for (Size r = 0; r < out.rows; ++r) decode(weight, first_row + r, 0, weight.cols, out.row(r));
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
    const auto powers = cast<Floats>(load_bytes(scales) << 23);
    blocks.scales = fma(powers, broadcast(0.5F), powers * 0.0F);  // 0xFF is NaN, not infinity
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
  Size ahead;  // bytes from its first value to the first one to prefetch
};

// A span of four rows: the steps in place, then a zero-padded copy of a last, partial one.
using Span = std::array<Stretch, 2>;

template <class Type>
KOGIA_INLINE auto unpack_step(const Stretch& stretch, int row, Size step) {
  return Type::unpack(stretch.values[row] + step * Type::bytes,
                      stretch.scales[row] + step * Type::scale_count * Type::scale_size);
}

// The next four rows are fetched as one run of addresses, which memory serves faster than four.
template <class Type>
KOGIA_INLINE void prefetch_step(const Stretch& stretch, int row, Size step) {
  KOGIA_UNROLL
  for (Size line = 0; line < Type::bytes; line += cache_line) {
    __builtin_prefetch(stretch.values[0] + stretch.ahead + (4 * step + row) * Type::bytes + line);
  }
}
