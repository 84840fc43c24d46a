// A block takes its queries through one part's entries, a tile at a time, with a streaming softmax.
// A warp has a band of queries and a slice of the columns, and keeps both its queries and its
// results in registers.

namespace kogia::cuda::kernels {

// The kinds of kernel. A warp skips padding in steps of `grain` columns.
struct NarrowSlices {
  using Fragment = HalfFragment;
  static constexpr int width = narrow_slice;
  static constexpr int grain = column_step;
  KOGIA_DEVICE static AttentionLayout layout(const AttendJob& job) { return job.layout; }
};

struct WideSlices : NarrowSlices {
  static constexpr int width = wide_slice;
  static constexpr int grain = wide_slice;
  KOGIA_DEVICE static AttentionLayout layout(const AttendJob& /*job*/) {
    constexpr AttentionLayout known = wide_layout;
    return known;
  }
};

struct FloatSlices : NarrowSlices {
  using Fragment = FloatFragment;
  static constexpr int grain = 16;
};

// Row indices, or places in a token's list of chosen rows.
struct alignas(8) EntryRange {
  int begin;
  int end;
};

KOGIA_DEVICE EntryRange visible(const Source& source, int position) {
  const int rows = (position + 1) / source.keys.stride;
  if (source.chosen != nullptr) return {0, least(rows, source.chosen_cols)};
  return {source.window > 0 ? most(rows - source.window, 0) : 0, rows};
}

// The part after its piece's first, and the piece.
KOGIA_DEVICE Division own_piece(const AttendJob& job) {
  return divide(divide(block_index(), job.piece_blocks).quotient, job.piece_count);
}

KOGIA_DEVICE int own_part(const AttendJob& job, const AttentionPiece& piece) {
  return piece.first_part + own_piece(job).quotient;
}

template <class Slices>
class AttentionBlock {
 public:
  KOGIA_DEVICE AttentionBlock(const AttendJob& job, const AttentionPiece& piece)
      : job_(job), piece_(piece), tiles_(job, piece, own_part(job, piece), own_heads().quotient) {}

  KOGIA_DEVICE void run() {
    tiles_.start();
    load_queries();
    KOGIA_UNROLL_NONE
    for (int tile = 0; tile < tiles_.count(); ++tile) {
      tiles_.take(tile);
      Scores scores = {};
      score(tile, scores);
      add_slices(scores);
      mask(tile, scores);
      Fragment weights[2];
      weigh(scores, weights);
      add_values(tile, weights);
    }
    finish();
  }

 private:
  using Fragment = typename Slices::Fragment;
  using Scores = float[2][8];
  static constexpr int width = Slices::width;
  static constexpr bool is_wide = width == wide_slice;
  static constexpr int steps = width / 16;
  static constexpr int key_steps = steps + steps / 8;

  [[nodiscard]] KOGIA_DEVICE int bands() const { return Slices::layout(job_).bands; }
  [[nodiscard]] KOGIA_DEVICE int slices() const { return tiles_.layout().slices; }
  [[nodiscard]] KOGIA_DEVICE int band() const { return warp_index() & (bands() - 1); }
  [[nodiscard]] KOGIA_DEVICE int slice() const { return warp_index() >> count_bits(bands() - 1); }
  [[nodiscard]] KOGIA_DEVICE int own_query(int half) const {
    return band() * band_queries + fragment_row(half);
  }

  // The keys' columns beyond all slices are dealt out in the same way.
  [[nodiscard]] KOGIA_DEVICE int col_of(int step) const {
    if (step < steps) return slice() * width + 16 * step;
    return slices() * width + slice() * (width / 8) + 16 * (step - steps);
  }
  [[nodiscard]] KOGIA_DEVICE bool has_step(int step, int cols) const {
    if (is_wide) return step < steps || cols == wide_keys;
    const int first = step < steps ? step - step % (Slices::grain / 16) : steps;
    return col_of(first) < cols;
  }

  // The key/value head, and which of its blocks this is.
  [[nodiscard]] KOGIA_DEVICE Division own_heads() const {
    return divide(divide(block_index(), job_.piece_blocks).remainder, job_.group_blocks);
  }

  // The queries that pad a block repeat others.
  struct Query {
    int token;  // in the piece
    int head;
    bool is_real;
  };
  [[nodiscard]] KOGIA_DEVICE Query query_at(int place) const {
    const Division heads = own_heads();
    const Division own = divide(place, job_.block_heads);
    const int head = heads.remainder * job_.block_heads.value + own.remainder;
    return {least(own.quotient, piece_.tokens - 1),
            heads.quotient * job_.group + least(head, job_.group - 1),
            own.quotient < piece_.tokens && head < job_.group};
  }

  // What a query sees of a source, as places among the part's entries.
  KOGIA_DEVICE EntryRange& range(int source, int query) const {
    return shared_as<EntryRange>(tiles_.layout().ranges)[query * most_sources + source];
  }

  KOGIA_DEVICE void note_ranges() const {
    if (slice() != 0) return;
    const int query = thread_index() / most_sources;
    const int s = thread_index() % most_sources;
    const EntryRange seen = visible(job_.sources[s], piece_.place.index + query_at(query).token);
    range(s, query) = {seen.begin + tiles_.shift_of(s),
                       least(seen.end, piece_.end[s]) + tiles_.shift_of(s)};
  }

  KOGIA_DEVICE Fragment& queries(int step) {
    if (step < steps) return queries_[step];
    return shared_as<Fragment>(
        tiles_.layout().last_queries)[(step - steps) * tiles_.threads() + thread_index()];
  }

  // work(column, step, i) for the values i and i + 1 of each step, in one of the lane's rows.
  // Columns are counted from the lane's first, so that most are constants.
  template <int count, class Work>
  KOGIA_DEVICE void for_pairs(int half, const Work& work) const {
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 2 * count; ++i) {
      const int step = i / 2;
      const int col = step < steps ? 16 * step : col_of(step) - col_of(0);
      work(col + i % 2 * 8, step, i % 2 * 4 + 2 * half);
    }
  }
  [[nodiscard]] KOGIA_DEVICE int first_col() const { return col_of(0) + fragment_col(0); }

  // Each row of a slice is scaled by a power of two, to just within float16's range.
  KOGIA_DEVICE void load_queries() {
    const int cols = job_.queries.cols;
    const int left = cols - first_col();
    float values[key_steps][8];
    KOGIA_UNROLL_ALL
    for (int half = 0; half < 2; ++half) {
      const Query query = query_at(own_query(half));
      const Size row = Size{piece_.first_token + query.token} * job_.result.heads + query.head;
      const auto load = [&](const auto& pair_at) {
        for_pairs<key_steps>(half, [&](int col, int step, int i) {
          const FloatPair pair =
              (is_wide ? has_step(step, cols) : col < left) ? pair_at(col) : FloatPair{};
          values[step][i] = pair.first;
          values[step][i + 1] = pair.second;
        });
      };
      const std::byte* const own = row_of(job_.queries, row);
      if (job_.queries.format == Format::f16) {
        const Word* const from = reinterpret_cast<const Word*>(own) + first_col() / 2;
        load([&](int col) {
          return FloatPair{from_f16(from[col / 2]), from_f16(from[col / 2] >> 16)};
        });
        continue;
      }
      const float* const from = reinterpret_cast<const float*>(own) + first_col();
      load([&](int col) {
        if constexpr (sizeof(typename Fragment::Element) == sizeof(float)) {
          return FloatPair{from[col], col + 1 < left ? from[col + 1] : 0};
        } else {
          return *reinterpret_cast<const FloatPair*>(from + col);
        }
      });
    }
    // While they are in flight.
    note_ranges();
    float largest[2] = {};
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 8 * key_steps; ++i) {
      largest[fragment_half(i)] = fmaxf(largest[fragment_half(i)], fabsf(values[i / 8][i % 8]));
    }
    float ups[2];
    KOGIA_UNROLL_ALL
    for (int half = 0; half < 2; ++half) {
      const int exponent = most(static_cast<int>(bits_of(max_lanes(largest[half], 4)) >> 23), 15);
      ups[half] = float_of((2 * 127 + 14 - exponent) << 23);
      factors_[half] = job_.scale * log2_e * float_of((exponent - 14) << 23);
    }
    KOGIA_UNROLL_ALL
    for (int step = 0; step < key_steps; ++step) {
      KOGIA_UNROLL_ALL
      for (int i = 0; i < 8; ++i) values[step][i] *= ups[fragment_half(i)];
      if (step < steps || has_step(step, cols)) queries(step).set(values[step]);
    }
  }

  KOGIA_DEVICE void score(int tile, Scores& scores) {
    const int pitch = tiles_.layout().key_pitch;
    KOGIA_UNROLL_ALL
    for (int step = 0; step < key_steps; ++step) {
      if (!has_step(step, job_.queries.cols)) break;
      const Fragment own = queries(step);
      KOGIA_UNROLL_ALL
      for (int n = 0; n < 2; ++n) {
        own.template multiply<true>(tiles_.keys(tile) + 16 * n * pitch + col_of(step), pitch,
                                    scores[n]);
      }
    }
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 16; ++i) scores[i / 8][i % 8] *= factors_[fragment_half(i)];
  }

  // All warps of a band come to the same bits. Two slices may be added in either order.
  KOGIA_DEVICE void add_slices(Scores& scores) const {
    if (slices() == 1) return;
    const auto place = [&](int slice, int i) {
      return shared_as<float>(tiles_.layout().scores) +
             ((slice * bands() + band()) * 16 + i) * warp_lanes + 4 * lane_index();
    };
    const auto add = [&](int slice) {
      KOGIA_UNROLL_ALL
      for (int i = 0; i < 16; i += 4) {
        Word words[4];
        load_four(place(slice, i), words);
        KOGIA_UNROLL_ALL
        for (int j = 0; j < 4; ++j) scores[i / 8][i % 8 + j] += float_of(words[j]);
      }
    };
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 16; i += 4) {
      const float* const own = scores[i / 8] + i % 8;
      const Word words[4] = {bits_of(own[0]), bits_of(own[1]), bits_of(own[2]), bits_of(own[3])};
      store_four_shared(words, place(slice(), i));
    }
    sync_block();
    if (slices() == 2) return add(slice() ^ 1);
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 16; ++i) scores[i / 8][i % 8] = 0;
    KOGIA_UNROLL_NONE
    for (int other = 0; other < slices(); other += 2) add(other), add(other + 1);
  }

  KOGIA_DEVICE void mask(int tile, Scores& scores) const {
    const int first = tile * tile_entries;
    const EntryRange seen[2] = {range(tiles_.source_of(tile), own_query(0)),
                                range(tiles_.source_of(tile), own_query(1))};
    if (first >= most(seen[0].begin, seen[1].begin) &&
        first + tile_entries <= least(seen[0].end, seen[1].end)) {
      return;
    }
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 16; ++i) {
      const int entry = first + i / 8 * 16 + fragment_col(i % 8);
      const EntryRange own = seen[fragment_half(i)];
      if (entry < own.begin || entry >= own.end) scores[i / 8][i % 8] = -infinity();
    }
  }

  // The peak is raised only when a weight would pass 2⁶, since that scales all the results.
  KOGIA_DEVICE void weigh(Scores& scores, Fragment* weights) {
    float highest[2] = {peaks_[0], peaks_[1]};
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 16; ++i) {
      highest[fragment_half(i)] = fmaxf(highest[fragment_half(i)], scores[i / 8][i % 8]);
    }
    if (ballot(fmaxf(highest[0] - peaks_[0], highest[1] - peaks_[1]) > 6) != 0) {
      float shrinks[2];
      KOGIA_UNROLL_ALL
      for (int half = 0; half < 2; ++half) {
        const float peak = max_lanes(highest[half], 4);
        shrinks[half] = power_of_two(peaks_[half] - peak);
        sums_[half] *= shrinks[half];
        peaks_[half] = peak;
      }
      KOGIA_UNROLL_ALL
      for (int i = 0; i < 8 * steps; ++i) results_[i / 8][i % 8] *= shrinks[fragment_half(i)];
    }
    KOGIA_UNROLL_ALL
    for (int n = 0; n < 2; ++n) {
      KOGIA_UNROLL_ALL
      for (int i = 0; i < 8; ++i) {
        scores[n][i] = power_of_two(scores[n][i] - peaks_[fragment_half(i)]);
        sums_[fragment_half(i)] += scores[n][i];
      }
      weights[n].set(scores[n]);
    }
  }

  KOGIA_DEVICE void add_values(int tile, const Fragment* weights) {
    const int pitch = tiles_.layout().value_pitch;
    KOGIA_UNROLL_ALL
    for (int n = 0; n < 2; ++n) {
      KOGIA_UNROLL_ALL
      for (int step = 0; step < steps; ++step) {
        if (!has_step(step, job_.result.width)) break;
        weights[n].template multiply<false>(tiles_.values(tile) + 16 * n * pitch + col_of(step),
                                            pitch, results_[step]);
      }
    }
  }

  // work(column, its sum and the next), with columns counted from the lane's first.
  template <class Work>
  KOGIA_DEVICE void for_results(int half, const Work& work) {
    const int left = job_.result.width - first_col();
    for_pairs<steps>(half, [&](int col, int step, int i) {
      if (is_wide || col < left) work(col, results_[step] + i);
    });
  }

  KOGIA_DEVICE void finish() {
    KOGIA_UNROLL_ALL
    for (int half = 0; half < 2; ++half) {
      const float sum = sum_lanes(sums_[half], 4);
      const Query query = query_at(own_query(half));
      if (!query.is_real) continue;
      if (piece_.parts == 1) {
        const ResultRow row(job_.result, piece_.first_token + query.token, query.head, first_col());
        if (job_.result.pairs > 0 &&
            col_of(steps - 1) + 16 > job_.result.width - 2 * job_.result.pairs) {
          for_results(half, [&](int col, float* pair) {
            if (row.rotates(col)) row.rotate(pair, row.angle(col));
          });
        }
        row.write(peaks_[half], sum, [&](const auto& work) { for_results(half, work); });
        continue;
      }
      const int part = piece_.partial + own_part(job_, piece_) * piece_.tokens + query.token;
      float* const row = partial_row(job_.result, part, query.head);
      if (first_col() == 0) *reinterpret_cast<FloatPair*>(row) = {peaks_[half], sum};
      float* const own = row + partial_header + first_col();
      for_results(half, [&](int col, const float* sums) {
        *reinterpret_cast<FloatPair*>(own + col) = {sums[0], sums[1]};
      });
    }
  }

  const AttendJob& job_;
  const AttentionPiece& piece_;
  EntryTiles<Slices> tiles_;
  Fragment queries_[steps];
  float results_[steps][8] = {};
  // Of the lane's two rows.
  float factors_[2];  // from products to scores
  float peaks_[2] = {no_score, no_score};
  float sums_[2] = {};  // of the lane's own weights
};

template <class Slices>
KOGIA_DEVICE void attend(const AttendJob& job) {
  const AttentionPiece& piece = job.pieces[own_piece(job).remainder];
  if (own_part(job, piece) < piece.parts) AttentionBlock<Slices>(job, piece).run();
}

}  // namespace kogia::cuda::kernels
