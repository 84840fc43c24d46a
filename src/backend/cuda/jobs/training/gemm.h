#pragma once

// Training's own GEMM, for all that does not suit cuBLASLt: narrow products, many to a launch, and
// the experts, whose rows only the GPU knows.

#include "backend/cuda/jobs/activations.h"

namespace kogia::cuda {

constexpr int train_tile = 128;  // rows and columns of a block's result
constexpr int stage_depth = 32;
constexpr int shared_padding = 8;  // of a tile's rows, against bank conflicts
constexpr int stage_values = train_tile * (stage_depth + shared_padding);  // of one factor

// After a header, two factors in three stages of BF16, or two of float32. The result then takes
// their place.
constexpr int train_header_bytes = 128;
constexpr int train_gemm_bytes(int value_bytes) {
  return train_header_bytes +
         (value_bytes == 2 ? 4 * train_tile * (train_tile + shared_padding) : 16 * stage_values);
}

// What `ends` cuts among the batch.
enum class Ragged : std::uint8_t { none, rows, depth };

struct GemmTerm {
  GemmMatrix input;
  GemmMatrix weight;
};

// As BlasGemm, with a sum of terms. Blocks are [batch, parts, row_tiles, col_tiles].
struct GemmTask {
  GemmMatrix out;
  const std::byte* addend;
  const int* ends;
  float* partial;  // [tiles, parts, train_tile²], if the sums are cut into parts
  int* counters;   // [tiles], likewise
  int first_term;
  int terms;
  int batch;
  int parts;
  int row_tiles;  // with ragged rows, of the whole batch
  int col_tiles;
  int end_block;
  float alpha;
  float beta;
  Ragged ragged;
  char spare[3] = {};
};

struct TrainGemmJob {
  const GemmTask* tasks;
  const GemmTerm* terms;
};

#define KOGIA_TRAIN_GEMM_KERNELS(X)                                 \
  X(train_gemm_bf16, TrainGemmJob, full_block, 2, train_gemm<Half>) \
  X(train_gemm_f32, TrainGemmJob, full_block, 1, train_gemm<float>)

}  // namespace kogia::cuda
