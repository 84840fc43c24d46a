// A block's queries, and the tiles of entries that they meet. Tokens with lists of their own take
// turns, each with only its own rows, so chosen entries are gathered and the work follows top-k.

namespace kogia::cuda::kernels {

KOGIA_DEVICE int rows_at(const EntrySource& source, int position) {
  return source.block > 0 ? position / source.block * source.block + source.lead
                          : (position + 1) / source.stride;
}

// As Entries::visible, and for an indexer, places among its candidates.
KOGIA_DEVICE EntryRange visible(const EntrySource& source, int position) {
  const int rows = eligible_keys(source.within, rows_at(source, position));
  if (source.chosen.data != nullptr) return {0, least(rows, cols_of(source.chosen))};
  return {source.window > 0 ? most(rows - source.window, 0) : 0, rows};
}

struct EntryTile {
  EntryRange tokens;  // of the piece, that may see it
  EntryRange bands;   // their queries'
  EntryRange places;
  EntryRange seen[2];  // by the lane's two queries

  [[nodiscard]] KOGIA_DEVICE int count() const { return places.end - places.begin; }
};

template <class Element>
class QueryBlock {
 public:
  using Dots = float[1][score_steps][8];
  using Tile = SharedTile<Element>;

  KOGIA_DEVICE QueryBlock(const QueriesJob& job, int piece, int head_block)
      : job_(job), piece_(job.pieces[piece]) {
    const int group_blocks = pieces_of(job.group, job.block_heads);
    const int first = head_block % group_blocks * job.block_heads;
    kv_head_ = head_block / group_blocks;
    first_head_ = kv_head_ * job.group + first;
    heads_ = least(job.block_heads, job.group - first);
  }

  [[nodiscard]] KOGIA_DEVICE const QueryPiece& piece() const { return piece_; }
  [[nodiscard]] KOGIA_DEVICE int heads() const { return heads_; }
  [[nodiscard]] KOGIA_DEVICE int count() const { return piece_.tokens * heads_; }
  [[nodiscard]] KOGIA_DEVICE int token_of(int query) const {
    return piece_.first_token + query / heads_;
  }
  [[nodiscard]] KOGIA_DEVICE int head_of(int query) const { return first_head_ + query % heads_; }
  [[nodiscard]] KOGIA_DEVICE Size row_of_query(int query) const {
    return Size{token_of(query)} * job_.heads + head_of(query);
  }
  // Those that pad the block repeat its last.
  [[nodiscard]] KOGIA_DEVICE int own_query(int half) const {
    return least(16 * band() + fragment_row(half), count() - 1);
  }

  [[nodiscard]] KOGIA_DEVICE Tile queries() const {
    return tile(job_.layout.queries, job_.layout.key_pitch);
  }
  [[nodiscard]] KOGIA_DEVICE Tile douts() const {
    return tile(job_.layout.douts, job_.layout.value_pitch);
  }
  [[nodiscard]] KOGIA_DEVICE Tile keys() const {
    return tile(job_.layout.keys, job_.layout.key_pitch);
  }
  [[nodiscard]] KOGIA_DEVICE Tile values(const EntrySource& source) const {
    return source.values.data != nullptr ? tile(job_.layout.values, job_.layout.value_pitch)
                                         : keys();
  }
  [[nodiscard]] KOGIA_DEVICE int weight_pitch() const {
    return job_.layout.tile_entries + shared_padding;
  }
  [[nodiscard]] KOGIA_DEVICE Tile weights() const {
    return tile(job_.layout.weights, weight_pitch());
  }
  [[nodiscard]] KOGIA_DEVICE Tile dscores() const { return weights().from(16 * job_.layout.bands); }
  KOGIA_DEVICE static QueryScratch& scratch() { return *shared_as<QueryScratch>(); }
  // From one of its lists, for the lane's two queries.
  KOGIA_DEVICE void load_own(const float* list, float* two) const {
    two[0] = list[own_query(0)];
    two[1] = list[own_query(1)];
  }

  // They arrive with the first tile.
  KOGIA_DEVICE void fetch_queries(const Activations& x, Tile to) const {
    fetch_rows(x.format, x.cols, count(), to,
               [&](int query) { return row_of(x, row_of_query(query)); });
  }

  // work(tile), once its keys and perhaps its values are in shared memory.
  template <class Work>
  KOGIA_DEVICE void for_tiles(int index, bool with_values, const Work& work) const {
    const EntrySource& source = job_.sources[index];
    const bool has_lists = source.chosen.data != nullptr || source.within.lists.data != nullptr;
    const int each = has_lists ? 1 : piece_.tokens;
    KOGIA_UNROLL_NONE
    for (int first = 0; first < piece_.tokens; first += each) {
      EntryTile tile{{first, first + each},
                     {first * heads_ / 16, pieces_of((first + each) * heads_, 16)},
                     {},
                     {}};
      KOGIA_UNROLL_ALL
      for (int half = 0; half < 2; ++half) {
        const int token = (16 * band() + fragment_row(half)) / heads_;
        if (token >= first && token < first + each)
          tile.seen[half] = visible(source, piece_.position + token);
      }
      const int end = visible(source, piece_.position + first + each - 1).end;
      KOGIA_UNROLL_NONE
      for (int place = visible(source, piece_.position + first).begin; place < end;
           place += job_.layout.tile_entries) {
        tile.places = {place, least(place + job_.layout.tile_entries, end)};
        sync_block();
        fetch_entries(index, tile, with_values);
        wait_for_tiles();
        work(tile);
      }
    }
  }

  // The warp's part of left · rightᵀ: [queries, the tile's entries].
  KOGIA_DEVICE void find_dots(const EntryTile& tile, Tile left, Tile right, int width,
                              Dots& dots) const {
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 8 * score_steps; ++i) dots[0][i / 8][i % 8] = 0;
    if (own_steps(tile) > 0)
      multiply_tiles(left.from(16 * band()), right.from(first_entry()), {0, width}, 1,
                     own_steps(tile), dots);
  }

  // work(a fragment of the dots, its first entry in the tile).
  template <class Work>
  KOGIA_DEVICE void for_fragments(const EntryTile& tile, Dots& dots, const Work& work) const {
    KOGIA_UNROLL_ALL
    for (int step = 0; step < score_steps; ++step) {
      if (step < own_steps(tile)) work(dots[0][step], first_entry() + 16 * step);
    }
  }
  // These two are for value i of such a fragment.
  KOGIA_DEVICE static int place_of(const EntryTile& tile, int entry, int i) {
    return tile.places.begin + entry + fragment_col(i);
  }
  KOGIA_DEVICE static bool sees(const EntryTile& tile, int entry, int i) {
    const EntryRange& seen = tile.seen[fragment_half(i)];
    return place_of(tile, entry, i) >= seen.begin && place_of(tile, entry, i) < seen.end;
  }
  // Where it goes in a tile of [queries, entries].
  template <class T>
  KOGIA_DEVICE T* fragment_in(const T* tile, int entry) const {
    return const_cast<T*>(tile) + 16 * band() * weight_pitch() + entry;
  }

  // results += factors · entries, in the warp's columns.
  template <int steps>
  KOGIA_DEVICE void add_results(const EntryTile& tile, Tile factors, Tile entries, int width,
                                float (&results)[1][steps][8]) const {
    const EntryRange cols = own_cols(width);
    if (!takes_part(tile) || cols.begin >= cols.end) return;
    multiply_tiles(factors.from(16 * band()), across(entries).from(cols.begin), {0, tile.count()},
                   1, pieces_of(cols.end - cols.begin, 16), results);
  }

  // To each query's row of x, or with `adds` on to it. All tiles are then gone.
  template <int steps>
  KOGIA_DEVICE void write_results(float (&results)[1][steps][8], const Activations& x,
                                  bool adds) const {
    const int pitch = 16 * pieces_of(x.cols, 16) + shared_padding;
    auto* const all = shared_as<float>(job_.layout.queries);
    const EntryRange cols = own_cols(x.cols);
    wait_for_tiles();
    KOGIA_UNROLL_ALL
    for (int step = 0; step < steps; ++step) {
      const int col = cols.begin + 16 * step;
      if (col < cols.end) store_fragment(results[0][step], all + 16 * band() * pitch + col, pitch);
    }
    sync_block();
    for_octets(count(), x.cols, [&](int query, int col) {
      float values[8];
      load_floats<8>(all + query * pitch, col, pitch, values);
      adds ? add_octet(values, x, row_of_query(query), col)
           : store_octet(values, x, row_of_query(query), col);
    });
  }

  // Each slice of each query has two numbers for the block's first threads, which take a query
  // each.
  KOGIA_DEVICE float* own_partials(int half) const {
    return partials(slice(), 16 * band() + fragment_row(half));
  }
  KOGIA_DEVICE float* partials(int of_slice, int query) const {
    return scratch().partials[of_slice * 16 * job_.layout.bands + query];
  }
  [[nodiscard]] KOGIA_DEVICE int slices() const { return block_warps / job_.layout.bands; }

  // Adds dscoresᵀ · queries to the keys' sums, and weightsᵀ · douts to the values'.
  KOGIA_DEVICE void add_to_entries(const EntrySource& source, const EntryTile& tile) const {
    if (source.key_sums == nullptr) return;
    constexpr int span = 16 * score_steps;
    const bool own_values = source.values.data != nullptr;
    const int steps = pieces_of(tile.count(), 16);
    const int key_spans = pieces_of(job_.queries.cols, span);
    const int spans = key_spans + (own_values ? pieces_of(job_.out.cols, span) : 0);
    const EntryRange depths{16 * tile.bands.begin, 16 * tile.bands.end};
    const float unit = *job_.unit;
    KOGIA_UNROLL_NONE
    for (int item = warp_index(); item < steps * spans; item += block_warps) {
      const int entry = item % steps * 16;
      const bool of_values = item / steps >= key_spans;
      const int first = (item / steps - (of_values ? key_spans : 0)) * span;
      const int width = of_values ? job_.out.cols : job_.queries.cols;
      Dots sums = {};
      KOGIA_UNROLL_NONE
      for (int term = of_values ? 1 : 0; term < (own_values && !of_values ? 1 : 2); ++term) {
        const int cols = (term == 0 ? job_.queries.cols : job_.out.cols) - first;
        multiply_tiles(across(term == 0 ? dscores() : weights()).from(entry),
                       across(term == 0 ? queries() : douts()).from(first), depths, 1,
                       pieces_of(cols, 16), sums);
      }
      KOGIA_UNROLL_ALL
      for (int half = 0; half < 2; ++half) {
        if (entry + fragment_row(half) >= tile.count()) continue;
        FixedSum* const row = (of_values ? source.value_sums : source.key_sums) + kv_head_ * width +
                              Size{scratch().rows[entry + fragment_row(half)]} *
                                  (of_values ? source.values : source.keys).cols;
        KOGIA_UNROLL_ALL
        for (int i = 0; i < 8 * score_steps; ++i) {
          const int col = first + i / 8 * 16 + fragment_col(i % 8);
          if (fragment_half(i) == half && col < width)
            add_atomically(row + col, static_cast<FixedSum>(llrintf(sums[0][i / 8][i % 8] * unit)));
        }
      }
    }
  }

 private:
  KOGIA_DEVICE static Tile tile(int offset, int pitch) {
    return {shared_as<Element>(offset), pitch, false};
  }
  KOGIA_DEVICE static Tile across(Tile tile) { return {tile.data, tile.pitch, true}; }

  [[nodiscard]] KOGIA_DEVICE int band() const { return warp_index() & (job_.layout.bands - 1); }
  [[nodiscard]] KOGIA_DEVICE int slice() const {
    return warp_index() >> count_bits(job_.layout.bands - 1);
  }
  [[nodiscard]] KOGIA_DEVICE bool takes_part(const EntryTile& tile) const {
    return band() >= tile.bands.begin && band() < tile.bands.end;
  }
  [[nodiscard]] KOGIA_DEVICE int slice_steps() const {
    return most(job_.layout.tile_entries * job_.layout.bands / (16 * block_warps), 1);
  }
  [[nodiscard]] KOGIA_DEVICE int first_entry() const { return 16 * slice() * slice_steps(); }
  [[nodiscard]] KOGIA_DEVICE int own_steps(const EntryTile& tile) const {
    return takes_part(tile) ? least(pieces_of(tile.count() - first_entry(), 16), slice_steps()) : 0;
  }
  [[nodiscard]] KOGIA_DEVICE EntryRange own_cols(int width) const {
    const int each = 16 * pieces_of(width * job_.layout.bands, 16 * block_warps);
    return {slice() * each, least((slice() + 1) * each, width)};
  }

  // Eight threads share a row.
  template <class Work>
  KOGIA_DEVICE static void for_octets(int rows, int cols, const Work& work) {
    KOGIA_UNROLL_NONE
    for (int row = anew(thread_index()) >> 3; row < rows; row += full_block / 8) {
      KOGIA_UNROLL_NONE
      for (int col = (anew(thread_index()) & 7) * 8; col < cols; col += 64) work(row, col);
    }
  }

  // Zeros fill the last fragments.
  template <class RowAt>
  KOGIA_DEVICE static void fetch_rows(Format format, int cols, int rows, Tile to,
                                      const RowAt& row_at) {
    for_octets(16 * pieces_of(rows, 16), 16 * pieces_of(cols, 16), [&](int row, int col) {
      fetch_octet(row < rows ? row_at(row) : nullptr, format, col, cols,
                  const_cast<Element*>(to.at(row, col)));
    });
  }

  KOGIA_DEVICE void fetch_entries(int index, const EntryTile& tile, bool with_values) const {
    const EntrySource& source = job_.sources[index];
    const int token = piece_.first_token + tile.tokens.begin;
    const int seen = rows_at(source, piece_.position + tile.tokens.begin);
    const auto row_at = [&](int entry) {
      const int place = tile.places.begin + entry;
      return piece_.first_row[index] + (source.chosen.data != nullptr
                                            ? row_of(source.chosen, token)[place]
                                            : row_of_key(source.within, token, seen, place));
    };
    if (thread_index() < tile.count()) scratch().rows[thread_index()] = row_at(thread_index());
    KOGIA_UNROLL_NONE
    for (int part = 0; part < (with_values && source.values.data != nullptr ? 2 : 1); ++part) {
      const Activations& x = part == 0 ? source.keys : source.values;
      const int width = part == 0 ? job_.queries.cols : job_.out.cols;
      fetch_rows(x.format, width, tile.count(), part == 0 ? keys() : values(source),
                 [&](int entry) {
                   return row_of(x, row_at(entry)) + kv_head_ * width * bytes_per_value(x.format);
                 });
    }
  }

  const QueriesJob& job_;
  const QueryPiece& piece_;
  int kv_head_;
  int first_head_;
  int heads_;  // of each token
};

}  // namespace kogia::cuda::kernels
