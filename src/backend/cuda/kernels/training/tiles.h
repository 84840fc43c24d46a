// A warp's products of tiles in shared memory, whose elements are BF16 in a Half, or floats. The
// sums are fragments, as in fragments.h.

namespace kogia::cuda::kernels {

template <class Element>
constexpr Format element_format = sizeof(Element) == 2 ? Format::bf16 : Format::f32;

// A product's factor. Its sums go along the stored rows, or if it is transposed, across them.
template <class Element>
struct SharedTile {
  const Element* data;
  int pitch;
  bool transposed;

  [[nodiscard]] KOGIA_DEVICE const Element* at(int outer, int depth) const {
    return data + (transposed ? depth * pitch + outer : outer * pitch + depth);
  }
  [[nodiscard]] KOGIA_DEVICE SharedTile from(int outer) const {
    return {at(outer, 0), pitch, transposed};
  }
};

// Of a row in any format, with zeros past its end. A null row is all zeros. The values are there
// after wait_for_tiles().
template <class Element>
KOGIA_DEVICE void fetch_octet(const std::byte* row, Format format, int col, int cols, Element* to) {
  if (row != nullptr && format == element_format<Element> && col + 8 <= cols) {
    const Element* const from = reinterpret_cast<const Element*>(row) + col;
    if (is_aligned(from)) {
      copy_async(to, from);
      if constexpr (sizeof(Element) == 4) copy_async(to + 4, from + 4);
      return;
    }
  }
  float values[8] = {};
  if (row != nullptr && col < cols) load_octet(global(row), format, col, cols, values);
  store_octet(values, reinterpret_cast<std::byte*>(to), element_format<Element>, 0, 8);
}

KOGIA_DEVICE void wait_for_tiles() {
  commit_copies();
  wait_for_copies<0>();
  sync_block();
}

// The row that a lane names for the four 8 × 8 matrices of each fragment. mma() wants a left
// factor's outer halves side by side, and a right factor's halves of the depth.
KOGIA_DEVICE SharedTile<Half> lane_rows(const SharedTile<Half>& tile, bool is_left) {
  const int lane = anew(lane_index());
  const int first = lane & 8;
  const int second = lane >> 1 & 8;
  return {tile.at(is_left ? first : second, is_left ? second : first) + (lane & 7) * tile.pitch,
          tile.pitch, tile.transposed};
}

KOGIA_DEVICE void load_fragment(const SharedTile<Half>& rows, int outer, int depth, Word* words) {
  rows.transposed ? load_four_transposed(rows.at(outer, depth), words)
                  : load_four_matrices(rows.at(outer, depth), words);
}

// sums += left · rightᵀ over a range of the depth, for the first `used` fragments of each.
template <int rows, int cols>
KOGIA_DEVICE void multiply_tiles(const SharedTile<Half>& left, const SharedTile<Half>& right,
                                 EntryRange depths, int used_rows, int used_cols,
                                 float (&sums)[rows][cols][8]) {
  // The side with fewer fragments stays in registers.
  constexpr bool holds_left = rows < cols;
  const SharedTile<Half> fewer = lane_rows(holds_left ? left : right, holds_left);
  const SharedTile<Half> more = lane_rows(holds_left ? right : left, !holds_left);
  KOGIA_UNROLL_NONE
  for (int depth = depths.begin; depth < depths.end; depth += 16) {
    Word held[holds_left ? rows : cols][4];
    const int used_held = holds_left ? used_rows : used_cols;
    KOGIA_UNROLL_ALL
    for (int i = 0; i < (holds_left ? rows : cols); ++i) {
      if (i < used_held) load_fragment(fewer, 16 * i, depth, held[i]);
    }
    KOGIA_UNROLL_ALL
    for (int j = 0; j < (holds_left ? cols : rows); ++j) {
      if (j >= (holds_left ? used_cols : used_rows)) break;
      Word other[4];
      load_fragment(more, 16 * j, depth, other);
      KOGIA_UNROLL_ALL
      for (int i = 0; i < (holds_left ? rows : cols); ++i) {
        if (i >= used_held) break;
        float* const own = holds_left ? sums[i][j] : sums[j][i];
        mma_bf16(own, holds_left ? held[i] : other, holds_left ? other : held[i]);
        mma_bf16(own + 4, holds_left ? held[i] : other, (holds_left ? other : held[i]) + 2);
      }
    }
  }
}

template <int rows, int cols>
KOGIA_DEVICE void multiply_tiles(const SharedTile<float>& left, const SharedTile<float>& right,
                                 EntryRange depths, int used_rows, int used_cols,
                                 float (&sums)[rows][cols][8]) {
  KOGIA_UNROLL_ALL
  for (int f = 0; f < rows * cols; ++f) {
    if (f / cols >= used_rows || f % cols >= used_cols) continue;
    float* const own = sums[f / cols][f % cols];
    const SharedTile<float> a = left.from(f / cols * 16 + fragment_row(0));
    const SharedTile<float> b = right.from(f % cols * 16 + fragment_col(0));
    KOGIA_UNROLL_NONE
    for (int depth = depths.begin; depth < depths.end; ++depth) {
      KOGIA_UNROLL_ALL
      for (int i = 0; i < 8; ++i)
        own[i] = fmaf(*a.at(8 * fragment_half(i), depth), *b.at(fragment_col(i, 0), depth), own[i]);
    }
  }
}

// A lane's pair from value i of a fragment, which starts at `tile`.
template <class Element>
KOGIA_DEVICE Element* pair_in(Element* tile, int pitch, int i) {
  return tile + fragment_row(fragment_half(i)) * pitch + fragment_col(i);
}

template <class Element>
KOGIA_DEVICE void store_fragment(const float* values, Element* tile, int pitch) {
  KOGIA_UNROLL_ALL
  for (int i = 0; i < 8; i += 2) {
    if constexpr (sizeof(Element) == 2) {
      *reinterpret_cast<Word*>(pair_in(tile, pitch, i)) = pack_bf16(values[i], values[i + 1]);
    } else {
      *reinterpret_cast<FloatPair*>(pair_in(tile, pitch, i)) = {values[i], values[i + 1]};
    }
  }
}

KOGIA_DEVICE FloatPair load_pair(const float* at) {
  return *reinterpret_cast<const FloatPair*>(at);
}
KOGIA_DEVICE FloatPair load_pair(const Half* at) {
  const Word both = *reinterpret_cast<const Word*>(at);
  return {float_of(both << 16), float_of(both & 0xFFFF0000)};
}

}  // namespace kogia::cuda::kernels
