// Into tiles and out of them: exactly, an octet at a time, or as the tensor cores' operands.

namespace kogia::cuda::kernels {

#define KOGIA_FORMAT_CASE(use, name, Type, ...) \
  case Format::name:                            \
    return (use)(Type{});

// Calls use(unpacker).
template <bool heavy = true, class Use>
KOGIA_DEVICE void with_format(Format format, const Use& use) {
  switch (format) {
    KOGIA_LIGHT_FORMATS(KOGIA_FORMAT_CASE, use)
    default:
      break;
  }
  if constexpr (heavy) {
    switch (format) {
      KOGIA_HEAVY_FORMATS(KOGIA_FORMAT_CASE, use)
      default:
        break;
    }
  }
}

#undef KOGIA_FORMAT_CASE

template <class Type>
constexpr bool is_float = Type::format <= Format::bf16;

KOGIA_DEVICE const std::byte* tile_of(const Matrix& matrix, int row) {
  return matrix.data + matrix.tiles_start + Size{row / tile_rows} * matrix.tile_bytes;
}

// In bytes from the matrix's start.
KOGIA_DEVICE int fp8_scales_of(const Matrix& matrix, int row) {
  return fp8_scales_start + row / matrix.scale_rows * matrix.steps * 8;
}

// NVFP4's factor lies in the matrix, since each expert has its own.
template <class Type>
KOGIA_DEVICE const std::int32_t* codebook_for(const Matrix& matrix) {
  if constexpr (Type::format == Format::nvfp4)
    return reinterpret_cast<const std::int32_t*>(matrix.data + nvfp4_factor_start);
  return matrix.codebook;
}

// One lane's share of a step of one row, where it lies.
template <class Type>
struct RowInMemory {
  const std::byte* own_words;
  const std::byte* shared_words;
  const std::int32_t* codebook;
  int t;

  KOGIA_DEVICE RowInMemory(const Matrix& matrix, int row, int step, int lane_t)
      : codebook(codebook_for<Type>(matrix)), t(lane_t) {
    const std::byte* const start = tile_of(matrix, row) + step * Type::bytes;
    const int place = row % 8 * 8 + row % tile_rows / 8 * 4;
    own_words = start + row % 8 * 64 + t * 16 + row % tile_rows / 8 * 8;
    shared_words = Type::format == Format::fp8 ? matrix.data + fp8_scales_of(matrix, row) + 8 * step
                                               : start + 256 * Type::own_words + place;
  }
  [[nodiscard]] KOGIA_DEVICE const Word& own(int i) const {
    return reinterpret_cast<const Word*>(own_words)[i / 2 * 128 + i % 2];
  }
  [[nodiscard]] KOGIA_DEVICE const Word& shared(int i) const {
    return reinterpret_cast<const Word*>(shared_words)[Type::format == Format::fp8 ? i : 16 * i];
  }
};

// The eight weights from column `col`, with the CPU's bits.
KOGIA_DEVICE void decode_octet(const Matrix& matrix, int row, int col, float* values) {
  with_format(matrix.format, [&]<class Type>(Type /*unpacker*/) {
    const RowInMemory<Type> words(matrix, row, col / Type::step_cols, col / 8 % 4);
    if constexpr (is_float<Type>) {
      KOGIA_UNROLL_ALL
      for (int i = 0; i < 8; ++i) values[i] = Type::value(words, i);
    } else {
      const Octet octet = Type::octet(words, col % Type::step_cols / chunk_cols);
      KOGIA_UNROLL_ALL
      for (int i = 0; i < 8; ++i) {
        const float code = from_f16(octet.codes[i / 2] >> i % 2 * 16) * Type::unit;
        values[i] = Type::middle != 0 ? (code + Type::middle) * octet.scale - octet.min
                                      : code * octet.scale;
      }
    }
  });
}

// A warp's tile, from memory straight to registers. Of a step's four FP8 scales for two rows, each
// of their lanes loads one.
template <class Type>
class TileReader {
 public:
  static constexpr bool is_fp8 = Type::format == Format::fp8;
  static constexpr int step_words = 2 * (Type::own_words + Type::shared_words) + is_fp8;

  TileReader() = default;
  KOGIA_DEVICE TileReader(const Matrix& matrix, int first_row, int first_step) {
    const std::byte* const start = tile_of(matrix, first_row) + first_step * Type::bytes;
    const int g = lane_index() / 4;
    own_ = start + 16 * lane_index();
    scales_ = !is_fp8
                  ? nullptr
                  : matrix.data + fp8_scales_of(matrix, first_row + g + lane_index() / 2 % 2 * 8) +
                        8 * first_step + lane_index() % 2 * 4;
  }

  KOGIA_DEVICE void load_next(Word* words) {
    KOGIA_UNROLL_ALL
    for (int i = 0; i < Type::own_words / 2; ++i) stream_four(own_ + 512 * i, words + 4 * i);
    Word* const shared = words + 2 * Type::own_words;
    const int lane = anew(lane_index());
    const int to_shared = 256 * Type::own_words + lane / 4 * 8 - 16 * lane;
    KOGIA_UNROLL_ALL
    for (int i = 0; i < Type::shared_words; ++i)
      load_two(global(own_) + to_shared + 64 * i, shared + 2 * i);
    if constexpr (is_fp8) *shared = element<Word>(global(scales_), 0);
    if constexpr (is_fp8) scales_ += 8;
    own_ += Type::bytes;
  }

 private:
  const std::byte* own_ = nullptr;
  const std::byte* scales_ = nullptr;  // FP8's
};

// One of a lane's two rows, among the words that a TileReader has loaded.
template <class Type>
struct RowInRegisters {
  const Word* words;
  const std::int32_t* codebook;
  int lower;
  int t;

  [[nodiscard]] KOGIA_DEVICE Word own(int i) const { return words[i / 2 * 4 + 2 * lower + i % 2]; }
  [[nodiscard]] KOGIA_DEVICE Word shared(int i) const {
    const Word* const all = words + 2 * Type::own_words;
    if constexpr (Type::format == Format::fp8)
      return shuffle(*all, lane_index() - t + 2 * lower + i);
    return all[2 * i + lower];
  }
};

// What the tensor cores' weights are multiplied by.
template <class Type>
KOGIA_DEVICE float weight_power(Word bound) {
  return power_toward(bound, Type::top);
}

// A chunk of the tile as two left operands, for the first and the last half of each lane's octet.
template <class Type>
KOGIA_DEVICE void unpack_chunk(const Word* words, const std::int32_t* codebook, int chunk,
                               float power, Word* operands) {
  KOGIA_UNROLL_ALL
  for (int lower = 0; lower < 2; ++lower) {
    const RowInRegisters<Type> row{words, codebook, lower, lane_index() % 4};
    if constexpr (is_float<Type>) {
      KOGIA_UNROLL_ALL
      for (int i = 0; i < 4; ++i) {
        operands[2 * i + lower] =
            pack_f16(Type::value(row, 2 * i) * power, Type::value(row, 2 * i + 1) * power);
      }
    } else {
      const Octet octet = Type::octet(row, chunk);
      const float scale = octet.scale * (power * Type::unit);
      const Word scales = pack_f16(scale, scale);
      const float offset = offset_of<Type>(octet) * power;
      const Word offsets = pack_f16(offset, offset);
      KOGIA_UNROLL_ALL
      for (int i = 0; i < 4; ++i) {
        operands[2 * i + lower] = Type::middle != 0 ? fma_f16(octet.codes[i], scales, offsets)
                                                    : multiply_f16(octet.codes[i], scales);
      }
    }
  }
}

// The size bits of a bound on the finite weights in that share of a step.
template <class Type>
KOGIA_DEVICE Word weight_bound(const RowInMemory<Type>& words) {
  Word bound = 0;
  KOGIA_UNROLL_NONE
  for (int i = 0; i < (is_float<Type> ? 8 : Type::step_cols / chunk_cols); ++i) {
    float size = 0;
    if constexpr (is_float<Type>) {
      size = Type::value(words, i);
    } else {
      const Octet octet = Type::octet(words, i);
      size = fabsf(octet.scale) * (Type::unit * Type::largest_code) + fabsf(offset_of<Type>(octet));
    }
    if (is_finite(size) && size_bits(size) > bound) bound = size_bits(size);
  }
  return bound;
}

// A block for each tile, whose warps take turns at its steps.
KOGIA_DEVICE void tile_matrix(const TileJob& job) {
  const Matrix& matrix = job.matrix;
  const int t = lane_index() % 4;
  Word bound = 0;
  with_format(matrix.format, [&]<class Type>(Type /*unpacker*/) {
    for (int half = warp_index(); half < 2 * matrix.steps; half += warp_count()) {
      const int row = block_index() * tile_rows + half % 2 * 8 + lane_index() / 4;
      const int start = half / 2 * job.step_bytes;
      const int lanes = job.panel_rows / 2;
      const int blocks = pieces_of(job.row_bytes, Type::block_bytes);
      const Size place = lanes == 0 ? Size{row} * job.row_bytes + start
                                    : (Size{row / job.panel_rows} * 2 * blocks + row / lanes % 2) *
                                              lanes * Type::block_bytes +
                                          start * job.panel_rows;
      const StoredStep stored{job.stored + place,
                              row < job.rows ? job.row_bytes - start : 0,
                              job.neighbours,
                              lanes,
                              lanes == 0 ? 0 : row % lanes,
                              Type::block_bytes,
                              Type::format};
      const RowInMemory<Type> words(matrix, job.first_row + row, half / 2, t);
      KOGIA_UNROLL_NONE
      for (int i = 0; i < Type::own_words; ++i)
        const_cast<Word&>(words.own(i)) = Type::own_word(stored, t, i);
      KOGIA_UNROLL_NONE
      for (int i = t; i < Type::shared_words; i += 4) {
        const_cast<Word&>(words.shared(i)) =
            stored.word([=](int b) { return Type::shared_byte(4 * i + b); });
      }
      sync_warp();
      const Word own = weight_bound(words);
      bound = own > bound ? own : bound;
    }
  });
  bound = max_word(bound);
  if (lane_index() == 0)
    raise_atomically(reinterpret_cast<Word*>(const_cast<std::byte*>(matrix.data)), bound);
}

// A warp takes a chunk of eight rows, which lie together in their tile.
KOGIA_DEVICE void unpack(const UnpackJob& job) {
  const Cell cell = own_cell(job.to.cols);
  const int row = 8 * cell.row + lane_index() / 4;
  const int col = cell.col - lane_index() + lane_index() % 4 * 8;
  if (row >= job.to.rows || col >= job.to.cols) return;
  float values[8] = {};
  if (col < job.matrix.cols) decode_octet(job.matrix, job.first_row + row, col, values);
  const float power =
      job.to.format == Format::f16 ? power_if_needed(element<Word>(job.matrix.data, 0)) : 1;
  KOGIA_UNROLL_ALL
  for (float& value : values) value *= power;
  store_octet(values, job.to, row, col);
}

KOGIA_DEVICE void embed(const EmbedJob& job) {
  const int width = job.table.cols;
  const Cell cell = own_octet(width);
  if (!cell.inside) return;
  float values[8] = {};
  decode_octet(job.table, job.ids[cell.row], cell.col, values);
  KOGIA_UNROLL_NONE
  for (int first = 0; first < cols_of(job.out); first += width) {
    store_floats(values, row_of(job.out, cell.row) + first, cell.col, width);
  }
}

}  // namespace kogia::cuda::kernels
