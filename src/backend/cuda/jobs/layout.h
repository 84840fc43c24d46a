#pragma once

// Weights as the GPU holds them: in tiles of 16 rows, in the order in which a warp multiplies them.

#include <cstddef>

#include "backend/cpu/kernels/codebooks.h"
#include "backend/cuda/jobs/activations.h"

namespace kogia::cuda {

constexpr int tile_rows = 16;
constexpr int chunk_cols = 32;

// A tile is a run of steps. With g = lane / 4 and t = lane % 4, a lane takes rows g and g + 8, and
// of each chunk the octet t. A row has some words of each lane's own, and some that its four lanes
// share. A step is [own words / 2][lane][row][2], and then [shared words][g][row].
struct StepShape {
  int cols;
  int own_words;
  int shared_words;
};

// X(context, format, unpacker, step's shape). The first ones need few registers. FP4 is held as
// MXFP4, and INT4 with F16 scales as Q4_0.
#define KOGIA_LIGHT_FORMATS(X, context) \
  X(context, f32, F32, 32, 8, 0)        \
  X(context, f16, F16, 32, 4, 0)        \
  X(context, bf16, Bf16, 32, 4, 0)      \
  X(context, fp8, Fp8, 64, 4, 0)        \
  X(context, mxfp4, Mxfp4, 128, 4, 1)   \
  X(context, q8_0, Q8_0, 64, 4, 1)

#define KOGIA_HEAVY_FORMATS(X, context)  \
  X(context, int4, Int4, 128, 4, 2)      \
  X(context, nvfp4, Nvfp4, 128, 4, 2)    \
  X(context, q4_0, Q4_0, 128, 4, 2)      \
  X(context, q4_1, Q4_1, 128, 4, 4)      \
  X(context, q5_0, Q5_0, 128, 4, 6)      \
  X(context, q5_1, Q5_1, 128, 4, 8)      \
  X(context, iq4_nl, Iq4Nl, 128, 4, 2)   \
  X(context, q2_k, Q2K, 256, 4, 5)       \
  X(context, q3_k, Q3K, 256, 6, 4)       \
  X(context, q4_k, Q4K, 256, 8, 4)       \
  X(context, q5_k, Q5K, 256, 10, 4)      \
  X(context, q6_k, Q6K, 256, 12, 5)      \
  X(context, iq4_xs, Iq4Xs, 256, 8, 2)   \
  X(context, iq1_s, Iq1S, 256, 2, 5)     \
  X(context, iq1_m, Iq1M, 256, 2, 6)     \
  X(context, iq2_xxs, Iq2Xxs, 256, 2, 9) \
  X(context, iq2_xs, Iq2Xs, 256, 4, 3)   \
  X(context, iq2_s, Iq2S, 256, 4, 5)     \
  X(context, iq3_xxs, Iq3Xxs, 256, 4, 9) \
  X(context, iq3_s, Iq3S, 256, 6, 4)

#define KOGIA_FORMATS(X, context) KOGIA_LIGHT_FORMATS(X, context) KOGIA_HEAVY_FORMATS(X, context)

constexpr StepShape step_shape(Format format) {
#define KOGIA_SHAPE(wanted, name, Type, ...) \
  if ((wanted) == Format::name) return {__VA_ARGS__};
  KOGIA_FORMATS(KOGIA_SHAPE, format)
#undef KOGIA_SHAPE
  return {};
}

constexpr int step_bytes(StepShape shape) {
  return 4 * tile_rows * (4 * shape.own_words + shape.shared_words);
}

// A matrix starts with the bits of a bound on its finite weights' sizes. NVFP4 then has its factor,
// and FP8 a float for each chunk of each block of rows. Zeros fill the last tile and the last step.
constexpr int nvfp4_factor_start = 4;
constexpr int fp8_scales_start = 16;

struct Matrix {
  const std::byte* data = nullptr;
  const std::int32_t* codebook = nullptr;
  int cols = 0;
  int steps = 0;
  int tiles_start = 0;
  int tile_bytes = 0;
  int scale_rows = 1;  // that share FP8's scales
  Format format = Format::f32;
  char spare[3] = {};
};

// In the CPU's panels, BF16 and FP8 come in blocks of 32, and other floats of 16. INT4 and NVFP4
// come as Q4_0 does, with two bytes of scales for each chunk. These must be the sizes of the CPU's
// BlockLayouts.
constexpr Size panel_block_bytes(Format format) {
  if (in_nibbles(format)) return facts(Format::q4_0).block_bytes;
  if (in_blocks(format)) return facts(format).block_bytes;
  return bytes_of(format, format == Format::bf16 || format == Format::fp8 ? 32 : 16);
}

// Of that many columns of a row, as a TileJob reads them.
constexpr Size stored_row_bytes(Format format, Size cols) {
  return bytes_of(in_nibbles(format) ? Format::q4_0 : format, cols);
}

// Tiles some stored rows, from a multiple of `tile_rows` on. Scales come amid their nibbles.
struct TileJob {
  Matrix matrix;
  const std::byte* stored;
  int row_bytes;
  int step_bytes;  // of a stored row
  int first_row;
  int rows;
  int panel_rows;   // if they come in the CPU's panels
  bool neighbours;  // a byte has two neighbouring values, as in FP4
  char spare[3] = {};
};

// Some rows as a plain matrix for a GEMM. In F16 they are scaled as `pack` scales activations.
struct UnpackJob {
  Matrix matrix;
  Activations to;
  int first_row;
  char spare[4] = {};
};

// Each id's row, repeated to fill a row of `out`.
struct EmbedJob {
  Matrix table;
  const int* ids;
  FloatView out;
};

#define KOGIA_LAYOUT_KERNELS(X)                \
  X(tile, TileJob, full_block, 2, tile_matrix) \
  X(unpack, UnpackJob, full_block, 4, unpack)  \
  X(embed, EmbedJob, full_block, 2, embed)

}  // namespace kogia::cuda
