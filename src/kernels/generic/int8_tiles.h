// Products of small-integer weights with int8 activations. Each block's dot product is exact.

struct Int8Packing {
  // One step of one token, laid out like the weights' Blocks.
  struct Step {
    Ints codes[8];
    Floats scales;
    Ints totals;  // of each block's codes, as a running sum: takes the weights' offset out again
  };

  static constexpr Size step = int8_step;
  static constexpr Size step_bytes = sizeof(Step);
  static constexpr Size span_steps = 4096 / step;

  // Returns the block's scale.
  KOGIA_INLINE static float quantize(const float* values, Size count, std::byte* codes) {
    using Narrow = std::int8_t __attribute__((vector_size(lanes)));
    constexpr Size vectors = block_values / lanes;
    Floats parts[vectors];
    Ints largest{};  // as integers, among which NaN is the largest and so reaches the scale
    KOGIA_UNROLL
    for (Size v = 0; v < vectors; ++v) {
      parts[v] = load_some(values + std::min(v * lanes, count), count - v * lanes);
      const Ints size = cast<Ints>(parts[v]) & 0x7FFFFFFF;
      largest = size > largest ? size : largest;
    }
    const float block_scale = cast<float>(max_lane(largest)) / 127;
    const float inverse = block_scale > 1e-36F ? 1 / block_scale : 0;
    KOGIA_UNROLL
    for (Size v = 0; v < vectors; ++v) {
      const auto rounded = cast<Ints>(parts[v] * inverse + rounder);
      store(codes + v * lanes, __builtin_convertvector(rounded, Narrow));
    }
    return block_scale;
  }

  static void pack(const float* values, Size count, std::byte* out) {
    static constexpr auto even_then_odd =
        repeated({0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15});
    for (Size first = 0; first < count; first += step, out += step_bytes) {
      std::byte codes[step] = {};
      float scales[lanes] = {};
      for (Size i = 0; i < std::min(step, count - first); i += block_values) {
        scales[i / block_values] = quantize(values + first + i, count - first - i, codes + i);
      }
      for (Size i = 0; i < step; i += sizeof(Ints)) {
        store(codes + i, lookup(load<Ints>(codes + i), load<Ints>(even_then_odd.data())));
      }
      Step& packed = *reinterpret_cast<Step*>(out);
      load_blocks(codes, block_values, packed.codes);
      load_blocks(codes + block_values / 2, block_values, packed.codes + 4);
      packed.scales = load(scales);
      Ints totals{};
      for (const Ints part : packed.codes) totals = add_dots(totals, Ints{} + 0x01010101, part);
      packed.totals = totals;
    }
  }
};

template <class Stored>
struct Int8Tiles : Int8Packing {
  using Type = Stored;
  static constexpr int tile_tokens = int8_tile;
  static constexpr int direct_tokens = int8_tile;
  static constexpr Size panel_bytes = 4 * span_steps * sizeof(Blocks);  // [step][row]

  KOGIA_INLINE static const Step& input(const std::byte* x, Size pitch, int token) {
    return *reinterpret_cast<const Step*>(x + token * pitch);
  }

  // One step of `rows` rows by `tokens` tokens, into lane_sums[t][first_row + r].
  template <int rows, int tokens>
  KOGIA_INLINE static void add_step(const Blocks* weights, const std::byte* x, Size pitch,
                                    int first_row, Floats (&lane_sums)[tokens][4]) {
    Ints dots[tokens][rows];
    KOGIA_UNROLL
    for (int t = 0; t < tokens; ++t) {
      const Ints start = multiply_dots(input(x, pitch, t).totals, -Type::offset);
      KOGIA_UNROLL
      for (int r = 0; r < rows; ++r) dots[t][r] = start;
    }
    KOGIA_UNROLL
    for (int j = 0; j < 8; ++j) {
      KOGIA_UNROLL
      for (int r = 0; r < rows; ++r) {
        KOGIA_UNROLL
        for (int t = 0; t < tokens; ++t) {
          dots[t][r] = add_dots(dots[t][r], weights[r].codes[j], input(x, pitch, t).codes[j]);
        }
      }
    }
    KOGIA_UNROLL
    for (int r = 0; r < rows; ++r) {
      KOGIA_UNROLL
      for (int t = 0; t < tokens; ++t) {
        Floats& sum = lane_sums[t][first_row + r];
        sum = fma(finish_dots(dots[t][r]), weights[r].scales * input(x, pitch, t).scales, sum);
      }
    }
  }

  static void fill_panel(const Span& span, std::byte* panel) {
    auto* out = reinterpret_cast<Blocks*>(panel);
    for (const Stretch& stretch : span) {
      for (Size index = 0; index < stretch.steps; ++index) {
        for (int r = 0; r < 4; ++r, ++out) {
          const Blocks blocks = unpack_step<Type>(stretch, r, index);
          KOGIA_UNROLL
          for (int j = 0; j < 8; ++j) out->codes[j] = blocks.codes[j];
          out->scales = blocks.scales;
        }
      }
    }
  }

  template <int tokens>
  [[gnu::noinline]] static void from_panel(const std::byte* panel, Size steps, const std::byte* x,
                                           Size pitch, Four* sums) {
    Floats lane_sums[tokens][4] = {};
    for (Size index = 0; index < steps; ++index) {
      add_step<4>(reinterpret_cast<const Blocks*>(panel) + 4 * index, x + index * step_bytes, pitch,
                  0, lane_sums);
    }
    add_up(lane_sums, sums);
  }

  template <int tokens>
  static void direct(const Span& span, const std::byte* x, Size pitch, Four* sums) {
    Floats lane_sums[tokens][4] = {};
    for (const Stretch& stretch : span) {
      for (Size index = 0; index < stretch.steps; ++index, x += step_bytes) {
        KOGIA_UNROLL
        for (int r = 0; r < 4; ++r) {
          prefetch_step<Type>(stretch, r, index);
          const Blocks blocks = unpack_step<Type>(stretch, r, index);
          add_step<1>(&blocks, x, pitch, r, lane_sums);
        }
      }
    }
    add_up(lane_sums, sums);
  }
};
