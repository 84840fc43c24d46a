// Gathers the entries of a piece's part into shared memory, a tile at a time. While one tile is
// multiplied the next is in flight, and the addresses of those after it are known.

namespace kogia::cuda::kernels {

// `Slices` has the Fragment, and the layout as far as it is known when compiling.
template <class Slices>
class EntryTiles {
 public:
  using Element = typename Slices::Fragment::Element;

  KOGIA_DEVICE EntryTiles(const AttendJob& job, const AttentionPiece& piece, int part, int kv_head)
      : job_(job),
        piece_(piece),
        kv_head_(kv_head),
        second_source_(first_tiles() - part * piece.part_tiles - least(part, piece.longer_parts)),
        count_(piece.part_tiles + (part < piece.longer_parts ? 1 : 0)) {}

  [[nodiscard]] KOGIA_DEVICE AttentionLayout layout() const { return Slices::layout(job_); }
  [[nodiscard]] KOGIA_DEVICE int warps() const { return layout().bands * layout().slices; }
  [[nodiscard]] KOGIA_DEVICE int threads() const { return warps() * warp_lanes; }
  [[nodiscard]] KOGIA_DEVICE int count() const { return count_; }
  [[nodiscard]] KOGIA_DEVICE int source_of(int tile) const { return tile < second_source_ ? 0 : 1; }
  // What to add to an index in that source, for its place among the part's entries.
  [[nodiscard]] KOGIA_DEVICE int shift_of(int source) const {
    const int first_tile = second_source_ - (source == 0 ? first_tiles() : 0);
    return first_tile * tile_entries - piece_.begin[source];
  }
  [[nodiscard]] KOGIA_DEVICE Element* keys(int tile) const {
    return shared_as<Element>(fills(TileFill::copied) ? tile % 2 * layout().second_tile : 0);
  }
  [[nodiscard]] KOGIA_DEVICE Element* values(int tile) const {
    return keys(tile) + (own_values() ? layout().values / sizeof(Element) : 0);
  }

  KOGIA_DEVICE void start() const {
    KOGIA_UNROLL_NONE
    for (int tile = 0; tile < 2; tile += warps()) look_up(tile);
    if ((job_.queries.cols | job_.result.width) % column_step != 0) clear();
    sync_block();
    fetch(0);
  }

  // Makes it ready in place of the one before, and starts on the next.
  KOGIA_DEVICE void take(int tile) const {
    wait_for_copies<0>();
    sync_block();
    if (!fills(TileFill::copied)) {
      if (fills(TileFill::unpacked)) unpack(tile);
      if constexpr (in_floats) read_floats(tile);
      sync_block();
    }
    fetch(tile + 1);
    if (((tile + 2) & (warps() - 1)) == 0) look_up(tile + 2);
  }

 private:
  static constexpr bool in_floats = sizeof(Element) == sizeof(float);
  static constexpr int row_lanes = 8;  // that fill one row of a tile

  // As layout().fill == way, but the compiler sees which ways a kernel never takes.
  [[nodiscard]] KOGIA_DEVICE bool fills(TileFill way) const {
    if (in_floats || way == TileFill::floats) return in_floats && way == TileFill::floats;
    return (layout().fill == TileFill::copied) == (way == TileFill::copied);
  }
  [[nodiscard]] KOGIA_DEVICE bool own_values() const {
    return !fills(TileFill::unpacked) && job_.sources[0].values.lists != nullptr;
  }
  // Of the first source, in all parts.
  [[nodiscard]] KOGIA_DEVICE int first_tiles() const {
    return pieces_of(piece_.end[0] - piece_.begin[0], tile_entries);
  }

  // They lie in a ring of two tiles for each warp, with the values' ring after the keys'.
  KOGIA_DEVICE const std::byte*& address(int tile, int row, bool of_values = false) const {
    const int ring = 2 * threads();
    const int place = (tile * tile_entries + row) & (ring - 1);
    return shared_as<const std::byte*>(layout().addresses)[of_values ? ring + place : place];
  }

  // A tile for each warp. Rows past a source's end repeat its last, so that they are finite.
  KOGIA_DEVICE void look_up(int first_tile) const {
    const int tile = first_tile + warp_index();
    if (tile >= count_) return;
    const int s = source_of(tile);
    const Source& source = job_.sources[s];
    int index = least(tile * tile_entries + lane_index() - shift_of(s), piece_.end[s] - 1);
    if (source.chosen != nullptr) {
      index = global(source.chosen)[Size{piece_.first_token} * source.chosen_cols + index];
    }
    const std::byte* const key = stored_row(source.keys, piece_.place.segment, index);
    if (own_values()) {
      address(tile, lane_index(), true) = stored_row(source.values, piece_.place.segment, index);
    }
    address(tile, lane_index()) = key;
  }

  // For the tiles' padding, which is multiplied too.
  KOGIA_DEVICE void clear() const {
    const Word zeros[4] = {};
    KOGIA_UNROLL_NONE
    for (int at = 16 * thread_index(); at < layout().staged; at += 16 * threads()) {
      store_four(zeros, shared_memory() + at);
    }
  }

  template <class Work>
  KOGIA_DEVICE void for_own_rows(const Work& work) const {
    KOGIA_UNROLL_NONE
    for (int row = thread_index() / row_lanes; row < tile_entries; row += threads() / row_lanes) {
      work(row, thread_index() % row_lanes);
    }
  }

  KOGIA_DEVICE static int lead_of(const std::byte* row) {
    return static_cast<int>(reinterpret_cast<std::uintptr_t>(row) % 16);
  }

  // Copies the aligned pieces of 16 bytes that hold those bytes. Pages are padded to such pieces.
  template <int bytes_at_once>
  KOGIA_DEVICE static void copy_row(void* to, const std::byte* from, int bytes, int lane) {
    const int lead = lead_of(from);
    KOGIA_UNROLL_NONE
    for (int at = 16 * lane; at < lead + bytes; at += bytes_at_once) {
      KOGIA_UNROLL_ALL
      for (int i = 0; i < bytes_at_once; i += 16 * row_lanes) {
        if (at + i >= lead + bytes) continue;
        copy_async(static_cast<std::byte*>(to) + at + i, from + (at - lead) + i);
      }
    }
  }

  KOGIA_DEVICE void fetch(int tile) const {
    if (tile >= count_ || fills(TileFill::floats)) return;
    if (fills(TileFill::unpacked)) {
      for_own_rows([&](int row, int lane) {
        copy_row<768>(shared_as<std::byte>(layout().staged + row * staged_pitch),
                      address(tile, row), job_.sources[source_of(tile)].keys.row_bytes, lane);
      });
    } else {
      const int key_bytes = 2 * job_.queries.cols;
      const int value_bytes = 2 * job_.result.width;
      for_own_rows([&](int row, int lane) {
        copy_row<256>(keys(tile) + row * layout().key_pitch,
                      address(tile, row) + kv_head_ * key_bytes, key_bytes, lane);
        if (!own_values()) return;
        copy_row<256>(values(tile) + row * layout().value_pitch,
                      address(tile, row, true) + kv_head_ * value_bytes, value_bytes, lane);
      });
    }
    commit_copies();
  }

  KOGIA_DEVICE static void unpack_codes(const Word* codes, Word scale, Word* pairs) {
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 4; ++i) {
      const Word pair = byte_pair(codes[i / 2] ^ 0x80808080, i % 2 * 2, i % 2 * 2 + 1, 128);
      pairs[i] = multiply_f16(pair, pick_bytes(scale, 0, 0x1010));
    }
  }

  // From that many words after any offset in shared memory. It reads one word more.
  template <int count>
  KOGIA_DEVICE static void load_staged(int offset, int words_on, Word* words) {
    const Word* const held = shared_as<Word>(offset & ~3) + words_on;
    KOGIA_UNROLL_ALL
    for (int i = 0; i < count; ++i) words[i] = shift_pair(held[i], held[i + 1], 8 * offset);
  }

  // A lane takes a group at a time. Half of a row's lanes start with their last eight columns, so
  // that stores do not meet in the same banks. Both products are exact.
  KOGIA_DEVICE void unpack_nvfp4(int tile, int width) const {
    for_own_rows([&](int row, int lane) {
      const int start = layout().staged + row * staged_pitch + lead_of(address(tile, row));
      KOGIA_UNROLL_NONE
      for (int group = lane; group < width / nvfp4_group; group += row_lanes) {
        Word words[2];
        load_staged<2>(start, 2 * group, words);
        const Word factor = nvfp4_factor(shared_as<std::uint8_t>(start + width / 2)[group]);
        KOGIA_UNROLL_ALL
        for (int turn = 0; turn < 2; ++turn) {
          const int half = turn ^ lane / 4;
          const Word codes = pick_bytes(words[0], words[1], 0x5410 + 0x2222 * half);
          Word pairs[4];
          KOGIA_UNROLL_ALL
          for (int i = 0; i < 4; ++i) {
            const Word top = codes << (12 - 4 * i);
            const Word small = (top & 0x80008000) | (top >> 3 & 0x0E000E00);  // times 2⁻¹⁴
            pairs[i] = multiply_f16(multiply_f16(small, 0x74007400), factor);
          }
          store_four_shared(pairs,
                            keys(tile) + row * layout().key_pitch + group * nvfp4_group + 8 * half);
        }
      }
    });
  }

  // A lane takes eight columns of each group that has a scale, and then of the F16 columns.
  KOGIA_DEVICE void unpack(int tile) const {
    const RowFormat& format = job_.sources[source_of(tile)].keys.layout;
    if (format.format == Format::nvfp4) return unpack_nvfp4(tile, format.width);
    for_own_rows([&](int row, int lane) {
      const int start = layout().staged + row * staged_pitch + lead_of(address(tile, row));
      Element* const to = keys(tile) + row * layout().key_pitch + 8 * lane;
      // All loads come first, since the compiler cannot move them past the stores.
      constexpr int groups = most_value_width / int8_group;
      constexpr int at_once = 4;
      KOGIA_UNROLL_ALL
      for (int first = 0; first < groups; first += at_once) {
        if (first > 0 && first * int8_group >= format.int8_width) break;
        Word codes[at_once][2];
        Word scales[at_once];
        KOGIA_UNROLL_ALL
        for (int i = 0; i < at_once; ++i) {
          load_staged<2>(start + 8 * lane, (first + i) * int8_group / 4, codes[i]);
          scales[i] = shared_as<Half>(start + format.int8_width)[first + i];
        }
        KOGIA_UNROLL_ALL
        for (int i = 0; i < at_once; ++i) {
          Word pairs[4];
          unpack_codes(codes[i], scales[i], pairs);
          const int col = (first + i) * int8_group;
          if (col + 8 * lane < format.int8_width) store_four(pairs, to + col);
        }
      }
      KOGIA_UNROLL_NONE
      for (int octet = format.int8_width / 8 + lane; 8 * octet < format.width; octet += row_lanes) {
        Word pairs[4];
        load_staged<4>(start + int8_bytes(format) - 2 * format.int8_width, 4 * octet, pairs);
        store_four_shared(pairs, to + 8 * (octet - lane));
      }
    });
  }

  KOGIA_DEVICE void read_floats(int tile) const {
    const Source& source = job_.sources[source_of(tile)];
    const auto read = [&](const StoredRows& rows, Element* to, int pitch, int width, bool second) {
      for_own_rows([&](int row, int lane) {
        const std::byte* const from = global(address(tile, row, second));
        KOGIA_UNROLL_NONE
        for (int col = lane; col < width; col += row_lanes) {
          const int at = kv_head_ * width + col;
          to[row * pitch + col] = rows.layout.format == Format::nvfp4
                                      ? nvfp4_value(from, rows.layout.width, at)
                                      : stored_value(rows.layout, from, at);
        }
      });
    };
    read(source.keys, keys(tile), layout().key_pitch, job_.queries.cols, false);
    if (own_values()) {
      read(source.values, values(tile), layout().value_pitch, job_.result.width, true);
    }
  }

  const AttendJob& job_;
  const AttentionPiece& piece_;
  int kv_head_;
  int second_source_;  // its first tile, counted from the part's
  int count_;
};

}  // namespace kogia::cuda::kernels
