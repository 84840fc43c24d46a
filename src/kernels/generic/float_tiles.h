// Products in float32: four rows of weights by a few tokens, with lanes along the columns.

// dots[t] = the four rows' dot products with token t. Row r's vector v is at
// rows + r · row_pitch + v · vector_pitch, in floats.
template <int tokens>
KOGIA_INLINE void float_tile_dots(const float* rows, Size row_pitch, Size vector_pitch,
                                  Size vectors, const float* x, Size x_pitch, Four* dots) {
  Floats sums[tokens][4] = {};
  for (Size v = 0; v < vectors; ++v) {
    Floats inputs[tokens];
    KOGIA_UNROLL
    for (int t = 0; t < tokens; ++t) inputs[t] = load(x + t * x_pitch + v * lanes);
    KOGIA_UNROLL
    for (int r = 0; r < 4; ++r) {
      const Floats weights = load(rows + r * row_pitch + v * vector_pitch);
      KOGIA_UNROLL
      for (int t = 0; t < tokens; ++t) sums[t][r] = fma(weights, inputs[t], sums[t][r]);
    }
  }
  KOGIA_UNROLL
  for (int t = 0; t < tokens; ++t) {
    dots[t] = sum_lanes(sums[t][0], sums[t][1], sums[t][2], sums[t][3]);
  }
}

struct FloatPacking {
  static constexpr Size step = float_step;
  static constexpr Size step_bytes = sizeof(Pair);
  static constexpr Size span_steps = 1024 / step;

  static void pack(const float* values, Size count, std::byte* out) {
    for (Size i = 0; i < round_up(count, step); i += lanes) {
      store(out + i * 4, load_some(values + std::min(i, count), count - i));
    }
  }
};

struct FloatPanel : FloatPacking {
  static constexpr int tile_tokens = float_tile;
  static constexpr Size panel_bytes = 4 * span_steps * step_bytes;  // [vector][row]

  template <int tokens>
  static void from_panel(const std::byte* panel, Size steps, const std::byte* x, Size pitch,
                         Four* sums) {
    Four dots[tokens];
    float_tile_dots<tokens>(reinterpret_cast<const float*>(panel), lanes, Size{4} * lanes,
                            2 * steps, reinterpret_cast<const float*>(x), pitch / 4, dots);
    KOGIA_UNROLL
    for (int t = 0; t < tokens; ++t) sums[t] += dots[t];
  }
};

template <class Stored>
struct FloatTiles : FloatPanel {
  using Type = Stored;
  static constexpr int direct_tokens = std::min(float_tile - 1, 4);

  KOGIA_INLINE static Pair unpack(const Stretch& stretch, int row, Size index) {
    const Pair pair = Type::unpack(stretch.values[row] + index * Type::bytes);
    if constexpr (Type::scale_count == 0) return pair;
    const auto factor = load<float>(stretch.scales[0] + index * Type::scale_size);
    return {pair.low * factor, pair.high * factor};
  }

  static void fill_panel(const Span& span, std::byte* panel) {
    for (const Stretch& stretch : span) {
      for (Size index = 0; index < stretch.steps; ++index, panel += 4 * step_bytes) {
        KOGIA_UNROLL
        for (int r = 0; r < 4; ++r) {
          const Pair pair = unpack(stretch, r, index);
          store(panel + r * sizeof(Floats), pair.low);
          store(panel + (4 + r) * sizeof(Floats), pair.high);
        }
      }
    }
  }

  // The same sums as through a panel, straight from memory.
  template <int tokens>
  static void direct(const Span& span, const std::byte* x, Size pitch, Four* sums) {
    Floats lane_sums[tokens][4] = {};
    for (const Stretch& stretch : span) {
      for (Size index = 0; index < stretch.steps; ++index, x += step_bytes) {
        KOGIA_UNROLL
        for (int r = 0; r < 4; ++r) {
          prefetch_step<Type>(stretch, r, index);
          const Pair pair = unpack(stretch, r, index);
          KOGIA_UNROLL
          for (int t = 0; t < tokens; ++t) {
            Floats& sum = lane_sums[t][r];
            sum = fma(pair.low, load(x + t * pitch), sum);
            sum = fma(pair.high, load(x + t * pitch + sizeof(Floats)), sum);
          }
        }
      }
    }
    KOGIA_UNROLL
    for (int t = 0; t < tokens; ++t) {
      sums[t] += sum_lanes(lane_sums[t][0], lane_sums[t][1], lane_sums[t][2], lane_sums[t][3]);
    }
  }
};

// Formats without a float unpacker go through the plain decoder. Only `exact` needs that.
struct DecodedTiles : FloatPanel {
  static void fill_panel(const Weight& weight, const Size* rows, Size first, Size count,
                         std::byte* panel) {
    float values[span_steps * step] = {};
    for (Size r = 0; r < 4; ++r) {
      weight.decode(rows[r], first, count, values);
      for (Size v = 0; v < round_up(count, step) / lanes; ++v) {
        store(panel + (4 * v + r) * sizeof(Floats), load(values + v * lanes));
      }
    }
  }
};
