// The one matrix product. An output is the sum, in order, of its spans of columns, and a span is
// summed by lanes. A few tokens read the weights straight from memory; more share a panel of four
// unpacked rows in the first-level cache. Both give the same bits.

constexpr Size block_rows = 64;    // rows that one visit of the activations serves
constexpr Size block_tokens = 96;  // a span of these stays in the second-level cache

template <class Layout>
Packed plan_as(Packing packing, Size rows, Size cols) {
  const Size steps = divide_up(cols, Layout::step);
  // An odd number of lines, so that neighbouring tokens do not compete for cache sets.
  const Size lines =
      divide_up(std::min(steps, Layout::span_steps) * Layout::step_bytes, cache_line);
  const Size pitch = (lines | 1) * cache_line;
  return {packing, rows, cols, pitch, divide_up(steps, Layout::span_steps) * rows * pitch};
}

inline Packed plan_packing(Packing packing, Size rows, Size cols) {
  return packing == Packing::int8 ? plan_as<Int8Packing>(packing, rows, cols)
                                  : plan_as<FloatPanel>(packing, rows, cols);
}

template <class Layout>
void pack_as(const float* values, Size row, const Packed& packed) {
  constexpr Size span = Layout::span_steps * Layout::step;
  for (Size first = 0; first < packed.cols; first += span) {
    Layout::pack(values + first, std::min(span, packed.cols - first),
                 packed.data + (first / span * packed.rows + row) * packed.pitch);
  }
}

inline void pack(const float* values, Size row, const Packed& packed) {
  if (packed.packing == Packing::floats) return pack_as<FloatPacking<false>>(values, row, packed);
  if (packed.packing == Packing::floats_by_four)
    return pack_as<FloatPacking<true>>(values, row, packed);
  pack_as<Int8Packing>(values, row, packed);
}

// Finds the spans of a matrix's rows for one kind of tiles.
template <class Tiles>
class SpanReader {
  using Type = typename Tiles::Type;
  static constexpr Size scale_bytes = Type::scale_count * Type::scale_size;

 public:
  SpanReader(const Weight& weight, Arena& scratch)
      : weight_(weight),
        row_bytes_(weight.row_bytes()),
        whole_steps_(weight.cols / Tiles::step),
        tail_(weight.cols % Tiles::step),
        tails_(scratch.zeros<std::byte>(4, Type::bytes + scale_bytes)) {
    if constexpr (std::is_same_v<Type, Fp8>) {
      factors_ = scratch.array<float>(divide_up(weight.cols, 4)).data();
      scales_ = reinterpret_cast<const std::byte*>(factors_);
    } else if constexpr (scale_bytes > 0) {
      scales_ = weight.scales.data;
      scale_pitch_ = weight.scale_cols() * Type::scale_size;
    }
  }

  // Readies the rows from `row` on, and returns the end of those that share its scales.
  Size start_block(Size row) {
    if constexpr (std::is_same_v<Type, Fp8>) {
      const Size each = weight_.scales.block_cols / 4;  // a lane has four values
      for (Size block = 0; block < weight_.scale_cols(); ++block) {
        std::fill(factors_ + block * each,
                  factors_ + std::min(divide_up(weight_.cols, 4), (block + 1) * each),
                  block_scale(weight_, row, block) * Fp8::factor);
      }
      return round_up(row + 1, weight_.scales.block_rows);
    }
    return weight_.rows;
  }

  KOGIA_INLINE Span span(const Size* rows, Size first_step) const {
    const Size steps = std::min(Tiles::span_steps, whole_steps_ - first_step);
    const bool has_tail = tail_ > 0 && steps < Tiles::span_steps;
    const Size ahead = 4 * row_bytes_ + 3 * first_step * Type::bytes + 1024;
    Span result{{{{}, {}, steps, ahead}, {{}, {}, has_tail ? 1 : 0, 0}}};
    KOGIA_UNROLL
    for (int r = 0; r < 4; ++r) {
      result[0].values[r] = weight_.data + rows[r] * row_bytes_ + first_step * Type::bytes;
      if constexpr (scale_bytes > 0) {
        result[0].scales[r] = scales_ + rows[r] * scale_pitch_ + first_step * scale_bytes;
      }
      if (!has_tail) continue;
      std::byte* const copy = tails_.row(r);
      std::memcpy(copy, result[0].values[r] + steps * Type::bytes,
                  row_bytes_ - whole_steps_ * Type::bytes);
      if constexpr (scale_bytes > 0) {
        std::memcpy(copy + Type::bytes, result[0].scales[r] + steps * scale_bytes,
                    divide_up(tail_ * Type::scale_count, Tiles::step) * Type::scale_size);
      }
      result[1].values[r] = copy;
      result[1].scales[r] = copy + Type::bytes;
    }
    return result;
  }

  KOGIA_INLINE void fill_panel(const Size* rows, Size first_step, std::byte* panel) const {
    Tiles::fill_panel(span(rows, first_step), panel);
  }

  // Asks for one share of the next four rows' span, while the present four are multiplied.
  KOGIA_INLINE void prefetch(Size row, Size first_step, Size share, Size shares) const {
    const Size bytes = std::min(Tiles::span_steps * Type::bytes, row_bytes_);
    const std::byte* const start = weight_.data + (row + 4) * row_bytes_ + first_step * Type::bytes;
    for (Size at = share * cache_line; at < bytes; at += shares * cache_line) {
      KOGIA_UNROLL
      for (Size r = 0; r < 4; ++r) __builtin_prefetch(start + r * row_bytes_ + at, 0, 2);
    }
  }

 private:
  const Weight& weight_;
  Size row_bytes_;
  Size whole_steps_;
  Size tail_;
  View<std::byte> tails_;

  float* factors_ = nullptr;
  const std::byte* scales_ = nullptr;
  Size scale_pitch_ = 0;
};

template <>
class SpanReader<DecodedTiles> {
 public:
  SpanReader(const Weight& weight, Arena& /*scratch*/) : weight_(weight) {}
  [[nodiscard]] Size start_block(Size /*row*/) const { return weight_.rows; }
  void prefetch(Size /*row*/, Size /*first_step*/, Size /*share*/, Size /*shares*/) const {}
  void fill_panel(const Size* rows, Size first_step, std::byte* panel) const {
    const Size first = first_step * float_step;
    const Size count = std::min(DecodedTiles::span_steps * float_step, weight_.cols - first);
    DecodedTiles::fill_panel(weight_, rows, first, count, panel);
  }

 private:
  const Weight& weight_;
};

// Four rows from `row`. A short last group repeats its last one.
KOGIA_INLINE std::array<Size, 4> row_group(Size row, Size end) {
  return {row, std::min(row + 1, end - 1), std::min(row + 2, end - 1), std::min(row + 3, end - 1)};
}

KOGIA_INLINE void store_group(float* out, Size count, Four sums) {
  if (count >= 4) [[likely]] {
    return store(out, sums);
  }
  for (Size r = 0; r < count; ++r) out[r] = sums[r];
}

template <class Tiles, int tokens>
void multiply_direct(const Multiplication& job, SpanReader<Tiles>& reader) {
  const Packed& x = *job.input;
  const Size steps = divide_up(x.cols, Tiles::step);
  const Size last = job.first_row + job.out.cols;
  for (Size begin = job.first_row, end = 0; begin < last; begin = end) {
    end = std::min(last, reader.start_block(begin));
    for (Size row = begin; row < end; row += 4) {
      const std::array<Size, 4> rows = row_group(row, end);
      Four sums[tokens] = {};
      const std::byte* inputs = x.data;
      for (Size step = 0; step < steps; step += Tiles::span_steps, inputs += tokens * x.pitch) {
        Tiles::template direct<tokens>(reader.span(rows.data(), step), inputs, x.pitch, sums);
      }
      for (int t = 0; t < tokens; ++t) {
        store_group(job.out.row(t) + row - job.first_row, end - row, sums[t]);
      }
    }
  }
}

// sums[group of four rows, token] for rows [begin, end) and sums.cols tokens from `first_token`.
template <class Tiles>
void multiply_block(const SpanReader<Tiles>& reader, Size begin, Size end, const Packed& x,
                    Size first_token, std::byte* panel, View<Four> sums) {
  const Size steps = divide_up(x.cols, Tiles::step);
  const Size tiles = divide_up(sums.cols, Tiles::tile_tokens);
  const std::byte* inputs = x.data + first_token * x.pitch;
  for (Size step = 0; step < steps; step += Tiles::span_steps, inputs += x.rows * x.pitch) {
    const Size span_steps = std::min(Tiles::span_steps, steps - step);
    for (Size row = begin; row < end; row += 4) {
      reader.fill_panel(row_group(row, end).data(), step, panel);
      for (Size tile = 0; tile < tiles; ++tile) {
        reader.prefetch(row, step, tile, tiles);
        const Size token = tile * Tiles::tile_tokens;
        with_constant<Tiles::tile_tokens>(sums.cols - token, [&]<int tokens>() {
          Tiles::template from_panel<tokens>(panel, span_steps, inputs + token * x.pitch, x.pitch,
                                             sums.row((row - begin) / 4) + token);
        });
      }
    }
  }
}

template <class Tiles>
void multiply_with(const Multiplication& job, Arena& scratch) {
  const Arena::Scope scope(scratch);
  const Packed& x = *job.input;
  SpanReader<Tiles> reader(*job.weight, scratch);
  if constexpr (requires { Tiles::direct_tokens; }) {
    if (x.rows <= Tiles::direct_tokens) {
      return with_constant<Tiles::direct_tokens>(
          x.rows, [&]<int tokens>() { multiply_direct<Tiles, tokens>(job, reader); });
    }
  }
  std::byte* const panel = scratch.bytes(Tiles::panel_bytes);
  // Summed here and not in `out`, whose rows tend to fall into one cache set.
  auto* const buffer = reinterpret_cast<Four*>(scratch.bytes(block_rows * block_tokens * 4));
  const Size last = job.first_row + job.out.cols;
  const Size even_tokens =
      round_up(divide_up(x.rows, divide_up(x.rows, block_tokens)), Tiles::tile_tokens);
  for (Size begin = job.first_row, end = 0; begin < last; begin = end) {
    end = std::min({last, begin + block_rows, reader.start_block(begin)});
    for (Size first_token = 0; first_token < x.rows; first_token += even_tokens) {
      const Size tokens = std::min(even_tokens, x.rows - first_token);
      const View<Four> sums{buffer, divide_up(end - begin, 4), tokens, tokens};
      std::memset(buffer, 0, sums.rows * tokens * sizeof(Four));
      multiply_block(reader, begin, end, x, first_token, panel, sums);
      for (Size t = 0; t < tokens; ++t) {
        float* const out = job.out.row(first_token + t) + begin - job.first_row;
        for (Size group = 0; group < sums.rows; ++group) {
          store_group(out + 4 * group, end - begin - 4 * group, sums.row(group)[t]);
        }
      }
    }
  }
}

inline void multiply(const Multiplication& job, Arena& scratch) {
  if (job.input->packing == Packing::int8) return multiply_with<Int8Tiles<Fp4>>(job, scratch);
  if (job.input->packing == Packing::floats_by_four) {
    return multiply_with<FloatTiles<Fp8>>(job, scratch);
  }
  switch (job.weight->format) {
    case Format::f32:
      return multiply_with<FloatTiles<F32>>(job, scratch);
    case Format::f16:
      return multiply_with<FloatTiles<F16>>(job, scratch);
    case Format::bf16:
      return multiply_with<FloatTiles<Bf16>>(job, scratch);
    default:
      return multiply_with<DecodedTiles>(job, scratch);
  }
}
