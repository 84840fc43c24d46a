#pragma once

#include <bit>

#include "backend/cuda/jobs/activations.h"
#include "backend/cuda/jobs/cache.h"

namespace kogia::cuda {

constexpr int tile_entries = warp_lanes;  // that a block multiplies at once
constexpr int band_queries = 16;          // of one warp
constexpr int column_step = 64;           // rows in shared memory are padded to a multiple of this,
constexpr int tile_padding = 8;           // and then by this, against bank conflicts
constexpr int most_sources = 2;
constexpr int most_value_width = 512;
// Bytes for an int8 row as it is stored. Neighbouring rows then start half of the banks apart.
constexpr int staged_pitch = 704;

// A warp's columns of queries and results. It may take an eighth more of the keys', as MLA needs.
constexpr int narrow_slice = 128;
constexpr int wide_slice = 256;  // only in pairs, over quantized entries of 512 columns or more
constexpr int attention_threads = 12 * warp_lanes;  // of narrow slices, that fit in a processor
constexpr int merge_threads = 128;                  // in a block
constexpr int merge_run = 8;       // parts that a thread of the merge reads at once
constexpr int partial_header = 8;  // floats before a part's sums: its softmax's peak and sum

// A GPU takes some thirty instructions to divide, so short kernels multiply instead.
struct Divisor {
  Divisor() = default;
  constexpr explicit Divisor(Size by)
      : value(static_cast<int>(by)),
        shift(31 + static_cast<int>(std::bit_width(static_cast<unsigned>(by - 1)))),
        inverse(static_cast<unsigned>(((Size{1} << shift) + by - 1) / by)) {}

  int value = 1;
  int shift = 0;
  unsigned inverse = 1;  // exact for all dividends under 2³¹
};

struct Source {
  StoredRows keys;
  StoredRows values;  // no lists: the keys' first columns
  const int* chosen = nullptr;
  int chosen_cols = 0;
  int window = 0;
};

// Some tokens of one sequence, over a range of each source. The tiles of those ranges are cut into
// parts, and each part has a block for each tile of heads on one key/value head.
struct AttentionPiece {
  int first_token;
  int tokens;
  RowPlace place;  // of the first token
  int begin[most_sources];
  int end[most_sources];
  int parts;         // with one, the result needs no merge; with none, the piece pads the table
  int part_tiles;    // of each part,
  int longer_parts;  // and one more for the first few
  int first_part;    // that this row of the table stands for
  int partial;       // where its results start among all parts: [parts, tokens]
};

// The parts of a token that was cut: `count` of them, `step` apart.
struct TokenParts {
  int token;
  int first;
  int step;
  int count;
};

// How entries come into a block's tile.
enum class TileFill : std::uint8_t {
  copied,    // aligned F16, copied into two tiles in turn
  unpacked,  // int8 or FP4 codes, copied as they are stored and then unpacked
  floats,    // for precision `exact` and for odd widths, read value by value
};

// A block's warps are `bands` of queries times `slices` of columns. Both are powers of two.
struct AttentionShape {
  int bands;
  int slices;
  int slice_width;
  int key_width;
  int own_value_width;  // 0 if the values are the keys' first columns
};

// A block's shared memory, which starts with the keys' tile.
struct AttentionLayout {
  AttentionLayout() = default;
  constexpr AttentionLayout(const AttentionShape& shape, TileFill way)
      : bands(shape.bands), slices(shape.slices), fill(way) {
    const auto take = [this](int more) { return (bytes += more) - more; };
    const auto pitch_of = [](int width) {
      return (width + column_step - 1) / column_step * column_step + tile_padding;
    };
    const bool own_values = shape.own_value_width > 0;
    const int element_bytes = fill == TileFill::floats ? 4 : 2;
    const int queries = bands * band_queries;
    const int threads = bands * slices * warp_lanes;
    key_pitch = pitch_of(shape.key_width);
    value_pitch = own_values ? pitch_of(shape.own_value_width) : key_pitch;
    take(tile_entries * key_pitch * element_bytes);
    if (own_values) values = take(tile_entries * value_pitch * element_bytes);
    if (fill == TileFill::copied) second_tile = take(bytes);
    staged = take(fill == TileFill::unpacked ? tile_entries * staged_pitch : 0);
    addresses = take((own_values ? 2 : 1) * 2 * threads * int{sizeof(std::byte*)});
    ranges = take(queries * most_sources * 2 * int{sizeof(int)});
    if (slices > 1) scores = take(slices * queries * tile_entries * int{sizeof(float)});
    if (shape.key_width <= slices * shape.slice_width) return;
    last_queries = take(queries * slices * shape.slice_width / 8 * element_bytes);
  }

  int bands = 0;
  int slices = 0;
  int key_pitch = 0;  // elements
  int value_pitch = 0;
  // Offsets.
  int values = 0;
  int second_tile = 0;   // with its values
  int staged = 0;        // rows as they are stored
  int addresses = 0;     // of the next rows
  int ranges = 0;        // that each query sees
  int scores = 0;        // of each slice
  int last_queries = 0;  // their columns beyond all slices
  int bytes = 0;
  TileFill fill{};
  char spare[3] = {};
};

// The wide kernel has no registers to spare for offsets, so it has this one layout.
constexpr int wide_keys = 2 * (wide_slice + wide_slice / 8);
constexpr AttentionLayout wide_layout({4, 2, wide_slice, wide_keys, 0}, TileFill::unpacked);

struct AttentionResult {
  std::byte* data;  // [tokens × heads, width]
  // If set, [tokens, pairs]: the last columns are rotated, in pairs of neighbours.
  const float* cos;
  const float* sin;
  const float* sinks;  // or null
  float* partial;      // [parts, heads, partial_pitch]
  int partial_pitch;
  int heads;
  int width;
  int pairs;
  float cos_factor;
  float sin_factor;
  bool as_f16;  // only with an even width
  char spare[7] = {};
};

struct AttendJob {
  Source sources[most_sources];
  const AttentionPiece* pieces;
  Activations queries;  // F32, or F16 with an even width
  AttentionResult result;
  AttentionLayout layout;
  // Blocks are [parts after a piece's first, pieces, key/value heads, group_blocks].
  Divisor piece_count;
  Divisor piece_blocks;
  Divisor group_blocks;
  Divisor block_heads;  // of each token
  int group;            // of heads on one key/value head
  float scale;
  char spare[4] = {};
};

struct MergeJob {
  AttentionResult result;
  const TokenParts* tokens;
  int count;  // of those
  // A lane takes a quad of four columns. A warp has a power of two of them, and its other lanes
  // take other parts of the same quads.
  Divisor warp_quads;
  Divisor head_quads;
  Divisor heads;
};

#define KOGIA_ATTENTION_KERNELS(X)                                        \
  X(attend_wide, AttendJob, full_block, 1, attend<WideSlices>)            \
  X(attend_narrow, AttendJob, attention_threads, 1, attend<NarrowSlices>) \
  X(attend_floats, AttendJob, full_block, 1, attend<FloatSlices>)         \
  X(merge, MergeJob, merge_threads, 4, merge_parts)

}  // namespace kogia::cuda
