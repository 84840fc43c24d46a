// A block's eight warps each take 64 × 32 of its tile, while the next stages are on their way.

namespace kogia::cuda::kernels {

KOGIA_DEVICE std::byte* member_of(const GemmMatrix& matrix, int member) {
  if (matrix.members != nullptr) return matrix.members[member];
  return matrix.x.data + member * matrix.step * bytes_per_value(matrix.x.format);
}

// One factor's way to shared memory. A thread takes two octets of one stored row.
class FactorStream {
 public:
  KOGIA_DEVICE FactorStream(const GemmMatrix& matrix, int member, EntryRange outer)
      : data_(member_of(matrix, member)),
        rows_(matrix.rows),
        pitch_(static_cast<int>(matrix.x.stride) * bytes_per_value(matrix.x.format)),
        outer_(outer),
        format_(matrix.x.format),
        transposed_(matrix.transposed) {}

  template <class Element>
  [[nodiscard]] KOGIA_DEVICE SharedTile<Element> tile(const Element* stage) const {
    return {stage, (transposed_ ? train_tile : stage_depth) + shared_padding, transposed_};
  }

  template <class Element>
  KOGIA_DEVICE void fetch(EntryRange depths, Element* stage) const {
    const int shift = transposed_ ? 3 : 1;  // of the threads that share a row
    const int thread = anew(thread_index());
    const int own_row = thread >> shift;
    const int own_col = 8 * (thread - (own_row << shift));
    const EntryRange rows = transposed_ ? depths : outer_;
    const EntryRange cols = transposed_ ? outer_ : depths;
    const int row = rows.begin + own_row;
    const std::byte* const from =
        row < rows.end ? global(data_) + Size{rows_ != nullptr ? global(rows_)[row] : row} * pitch_
                       : nullptr;
    Element* const to = stage + own_row * tile(stage).pitch + own_col;
    KOGIA_UNROLL_NONE
    for (int col = 0; col <= 8 << shift; col += 8 << shift)
      fetch_octet(from, format_, cols.begin + own_col + col, cols.end, to + col);
  }

 private:
  const std::byte* data_;
  const int* rows_;
  int pitch_;
  EntryRange outer_;
  Format format_;
  bool transposed_;
};

// What a block multiplies.
struct GemmTile {
  int member;
  int part;
  int index;  // among the task's tiles
  EntryRange rows;
  EntryRange cols;
};

// In shared memory, where it takes no registers.
struct GemmHeader {
  GemmTile tile;
  FactorStream left, right;  // of the current term
};
static_assert(sizeof(GemmHeader) <= train_header_bytes);

KOGIA_DEVICE EntryRange ragged_range(const GemmTask& task, int member) {
  return {member > 0 ? task.ends[member - 1] : 0, task.ends[member]};
}

// With ragged rows, a member's tiles start at its first row's tile plus its own number, which
// leaves room for all of them.
KOGIA_DEVICE GemmTile gemm_tile(const GemmTask& task, int block) {
  const int tiles = task.row_tiles * task.col_tiles;
  const int row_tile = block % tiles / task.col_tiles;
  const int member = block / tiles / task.parts;
  GemmTile tile{member,
                block / tiles % task.parts,
                member * tiles + block % tiles,
                {row_tile * train_tile, task.out.x.rows},
                {block % task.col_tiles * train_tile, task.out.x.cols}};
  if (task.ragged != Ragged::rows) return tile;
  const auto first_tile = [&](int of) { return ragged_range(task, of).begin / train_tile + of; };
  for (int past = task.batch; past - tile.member > 1;) {
    const int middle = (tile.member + past) / 2;
    if (first_tile(middle) <= row_tile) tile.member = middle;
    if (tile.member != middle) past = middle;
  }
  tile.rows = ragged_range(task, tile.member);
  tile.rows.begin += (row_tile - first_tile(tile.member)) * train_tile;
  return tile;
}

KOGIA_DEVICE EntryRange own_depths(const GemmTask& task, const GemmTerm& term,
                                   const GemmTile& tile) {
  if (task.ragged == Ragged::depth) return ragged_range(task, tile.member);
  const int depth = term.input.transposed ? term.input.x.rows : term.input.x.cols;
  const int each = pieces_of(depth, task.parts * stage_depth) * stage_depth;
  return {tile.part * each, least((tile.part + 1) * each, depth)};
}

template <class Element>
KOGIA_DEVICE void add_term(const GemmTerm& term, const GemmTile& tile, EntryRange depths,
                           float (&sums)[4][2][8]) {
  constexpr int stages = sizeof(Element) == 2 ? 3 : 2;
  FactorStream& left = shared_as<GemmHeader>()->left;
  FactorStream& right = shared_as<GemmHeader>()->right;
  if (thread_index() == 0) left = {term.input, tile.member, tile.rows};
  if (thread_index() == warp_lanes) right = {term.weight, tile.member, tile.cols};
  sync_block();
  const int first_row = warp_index() / 4 * 64;
  const int first_col = warp_index() % 4 * 32;
  const int used_rows = pieces_of(tile.rows.end - tile.rows.begin - first_row, 16);
  const int used_cols = pieces_of(tile.cols.end - tile.cols.begin - first_col, 16);
  const int count = pieces_of(depths.end - depths.begin, stage_depth);
  const auto stage = [](int step) {
    return shared_as<Element>(train_header_bytes) + step % stages * 2 * stage_values;
  };
  KOGIA_UNROLL_NONE
  for (int step = 1 - stages; step < count; ++step) {
    if (step >= 0) {
      wait_for_copies<stages - 2>();
      sync_block();
    }
    if (const int next = step + stages - 1; next < count) {
      const EntryRange ahead{depths.begin + next * stage_depth, depths.end};
      left.fetch(ahead, stage(next));
      right.fetch(ahead, stage(next) + stage_values);
    }
    commit_copies();
    if (step < 0 || used_cols <= 0) continue;
    multiply_tiles(left.tile(stage(step)).from(first_row),
                   right.tile(stage(step) + stage_values).from(first_col), {0, stage_depth},
                   used_rows, used_cols, sums);
  }
  sync_block();
}

// The sums are in shared memory. If they are a part, the tile's last block adds all parts in order.
KOGIA_DEVICE void write_tile(const GemmTask& task, const GemmTile& tile) {
  constexpr int tile_values = train_tile * train_tile;
  const auto for_octets = [&](const auto& work) {
    const int col = thread_index() % 16 * 8;
    KOGIA_UNROLL_NONE
    for (int row = thread_index() / 16; row < train_tile; row += full_block / 16) {
      if (tile.rows.begin + row >= tile.rows.end || tile.cols.begin + col >= tile.cols.end) break;
      float sums[8];
      load_floats<8>(shared_as<float>(train_header_bytes) + row * (train_tile + shared_padding),
                     col, train_tile, sums);
      work(row, col, sums);
    }
  };
  const auto partial = [&](int part, int row) {
    return global(task.partial) + (Size{tile.index} * task.parts + part) * tile_values +
           row * train_tile;
  };
  if (task.parts > 1) {
    for_octets([&](int row, int col, float* sums) {
      store_floats(sums, partial(tile.part, row), col, train_tile);
    });
    if (!is_last_block(global(task.counters) + tile.index, task.parts)) return;
  }
  Activations out = task.out.x;
  out.data = global(member_of(task.out, tile.member));
  Activations addend = out;
  if (task.addend != nullptr)
    addend.data = global(const_cast<std::byte*>(task.addend)) + (out.data - task.out.x.data);
  for_octets([&](int row, int col, float* sums) {
    float other[8] = {};
    KOGIA_UNROLL_4
    for (int part = 0; part < (task.parts > 1 ? task.parts : 0); ++part) {
      float term[8];
      load_floats<8>(partial(part, row), col, train_tile, term);
      KOGIA_UNROLL_ALL
      for (int i = 0; i < 8; ++i) sums[i] = part > 0 ? sums[i] + term[i] : term[i];
    }
    if (task.beta != 0) load_octet(addend, tile.rows.begin + row, tile.cols.begin + col, other);
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 8; ++i) sums[i] = task.alpha * sums[i] + task.beta * other[i];
    store_octet(sums, out, tile.rows.begin + row, tile.cols.begin + col);
  });
}

template <class Element>
KOGIA_DEVICE void train_gemm(const TrainGemmJob& job) {
  int which = 0;
  while (block_index() >= job.tasks[which].end_block) ++which;
  const GemmTask& task = job.tasks[which];
  GemmTile& tile = shared_as<GemmHeader>()->tile;
  if (thread_index() == 0)
    tile = gemm_tile(task, block_index() - (which > 0 ? job.tasks[which - 1].end_block : 0));
  sync_block();
  const GemmTerm* const terms = job.terms + task.first_term;
  if (tile.rows.begin >= tile.rows.end || member_of(task.out, tile.member) == nullptr ||
      member_of(terms->weight, tile.member) == nullptr) {
    return;
  }
  float sums[4][2][8] = {};
  KOGIA_UNROLL_NONE
  for (int i = 0; i < task.terms; ++i)
    add_term<Element>(terms[i], tile, own_depths(task, terms[i], tile), sums);
  constexpr int pitch = train_tile + shared_padding;
  float* const own =
      shared_as<float>(train_header_bytes) + warp_index() / 4 * 64 * pitch + warp_index() % 4 * 32;
  KOGIA_UNROLL_ALL
  for (int f = 0; f < 8; ++f)
    store_fragment(sums[f / 2][f % 2], own + f / 2 * 16 * pitch + f % 2 * 16, pitch);
  sync_block();
  write_tile(task, tile);
}

}  // namespace kogia::cuda::kernels
