#pragma once

// One launch does the row ops of a layer. Its job holds independent chains, and a chain takes each
// of its rows through the stages that it has, in the order in which they are listed here.

#include "backend/cuda/jobs/blocks.h"
#include "backend/cuda/jobs/cache.h"

namespace kogia::cuda {

struct FloatRows {
  float* data = nullptr;
  Size stride = 0;
};

// What a chain reads and writes.
struct ChainRows {
  std::byte* data = nullptr;
  int pitch = 0;  // bytes
  Format format = Format::f32;
  char spare[3] = {};

  bool operator==(const ChainRows&) const = default;
};

// Of a chain's row.
struct ColumnRange {
  int first = 0;
  int count = 0;
};

// The tokens that an entry pools are its slots. An overlapped entry's start a block early.
struct PooledTokens {
  int first;  // the slots before this one lie before the sequence
  int old;    // those before this one are of earlier passes
  int paged;  // slot 0's row in the stage's pages, laid end to end
  int fresh;  // its row among those of this pass
};

// In place of a chain's input.
struct PoolStage {
  const PooledTokens* tokens = nullptr;  // [rows]
  const float* const* pages = nullptr;   // of values and of gates, by turns
  FloatRows values{};
  FloatRows gates{};
  FloatRows position_bias{};
  int page_rows = 0;
  int ratio = 0;
  int slots = 0;  // twice the ratio, if entries overlap
  int fresh_rows = 0;
};

struct NormStage {
  ColumnRange cols{};
  const float* weight = nullptr;
  const float* bias = nullptr;  // with one, the mean is subtracted first
  float* factors = nullptr;     // if set, gets each row's 1 / rms
  float epsilon = 0;
  char spare[4] = {};
};

struct RopeStage {
  ColumnRange cols{};
  FloatRows cos{};
  FloatRows sin{};
  int heads = 0;  // rows for each of the table's
  float cos_factor = 0;
  float sin_factor = 0;
  bool interleaved = false;
  char spare[3] = {};
};

struct ByteRange {
  std::byte* begin = nullptr;
  std::byte* end = nullptr;
};

// Also enters the pages in their tables.
struct StoreStage {
  ColumnRange cols{};
  StoredRows rows{};
  const RowPlace* places = nullptr;   // [rows]
  std::byte* const* pages = nullptr;  // likewise
  // The host finds conflicts by these. Pages that the pass forgets again are scratch memory, which
  // may go on in another block of its arena.
  ByteRange scratch[2] = {};
  Size stream = 0;
};

// Index queries: their keys' Hadamard transform, if any, and then int8 with one scale for the row.
struct QuantizeStage {
  ColumnRange cols{};
  std::byte* codes = nullptr;
  float* scales = nullptr;
  bool hadamard = false;
  char spare[7] = {};
};

struct RowChain {
  int rows = 0;
  int width = 0;
  int threads = 0;  // for each row: a warp or the block
  int room = 0;     // floats of shared memory, likewise
  ChainRows from{};
  PoolStage pool{};
  NormStage norm{};
  RopeStage rope{};
  ChainRows to{};
  ColumnRange written{};
  StoreStage store{};
  QuantizeStage quantize{};
};

constexpr int most_chains = 10;
constexpr int norm_piece = 512;     // columns that one warp sums
constexpr int most_fetched = 4096;  // values of a stage's vector that go to shared memory

struct RowsJob {
  int count = 0;
  int blocks = 0;
  int ends[most_chains] = {};  // of each chain's blocks
  RowChain chains[most_chains] = {};
};

// On sm_120, four resident blocks would leave too few registers.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 1200
constexpr int resident_row_blocks = 3;
#else
constexpr int resident_row_blocks = 4;
#endif

#define KOGIA_ROW_KERNELS(X) X(rows, RowsJob, full_block, resident_row_blocks, run_chains)

}  // namespace kogia::cuda
