// Products in float32: four rows of weights by a few tokens, with lanes along the columns.

template <int tokens>
KOGIA_INLINE void add_up(const Floats (&lane_sums)[tokens][4], Four* sums) {
  KOGIA_UNROLL
  for (int t = 0; t < tokens; ++t) {
    sums[t] += sum_lanes(lane_sums[t][0], lane_sums[t][1], lane_sums[t][2], lane_sums[t][3]);
  }
}

template <bool by_four>
struct FloatPacking {
  static constexpr Size step = float_step;
  static constexpr Size step_bytes = sizeof(Quad);
  static constexpr Size span_steps = 1024 / step;

  static void pack(const float* values, Size count, std::byte* out) {
    for (Size first = 0; first < count; first += step, out += step_bytes) {
      KOGIA_UNROLL
      for (Size i = 0; i < step; i += lanes) {
        store(out + 4 * i, load_some(values + std::min(first + i, count), count - first - i));
      }
      if constexpr (by_four) {
        Ints fourths[4];
        load_blocks(out, 16, fourths);
        std::memcpy(out, fourths, step_bytes);
      }
    }
  }
};

struct FloatPanel : FloatPacking<false> {
  static constexpr int tile_tokens = float_tile;
  static constexpr Size panel_bytes = 4 * span_steps * step_bytes;  // [vector][row]

  template <int tokens>
  [[gnu::noinline]] static void from_panel(const std::byte* panel, Size steps, const std::byte* x,
                                           Size pitch, Four* sums) {
    Floats lane_sums[tokens][4] = {};
    for (Size at = 0; at < steps * step_bytes; at += sizeof(Floats)) {
      Floats inputs[tokens];
      KOGIA_UNROLL
      for (int t = 0; t < tokens; ++t) inputs[t] = load(x + t * pitch + at);
      KOGIA_UNROLL
      for (int r = 0; r < 4; ++r) {
        const Floats weights = load(panel + 4 * at + r * sizeof(Floats));
        KOGIA_UNROLL
        for (int t = 0; t < tokens; ++t) lane_sums[t][r] = fma(weights, inputs[t], lane_sums[t][r]);
      }
    }
    add_up(lane_sums, sums);
  }
};

template <class Stored>
struct FloatTiles : FloatPanel {
  using Type = Stored;
  static constexpr int direct_tokens = 4;

  static void fill_panel(const Span& span, std::byte* panel) {
    for (const Stretch& stretch : span) {
      for (Size index = 0; index < stretch.steps; ++index, panel += 4 * step_bytes) {
        KOGIA_UNROLL
        for (int r = 0; r < 4; ++r) {
          const Quad quad = unpack_step<Type>(stretch, r, index);
          KOGIA_UNROLL
          for (int v = 0; v < 4; ++v) store(panel + (4 * v + r) * sizeof(Floats), quad.vectors[v]);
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
          const Quad quad = unpack_step<Type>(stretch, r, index);
          KOGIA_UNROLL
          for (int v = 0; v < 4; ++v) {
            KOGIA_UNROLL
            for (int t = 0; t < tokens; ++t) {
              Floats& sum = lane_sums[t][r];
              sum = fma(quad.vectors[v], load(x + t * pitch + v * sizeof(Floats)), sum);
            }
          }
        }
      }
    }
    add_up(lane_sums, sums);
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
