#pragma once

#include "backend/cuda/jobs/experts.h"
#include "backend/cuda/jobs/layout.h"
#include "backend/cuda/jobs/mhc.h"
#include "backend/cuda/jobs/moe.h"

namespace kogia::cuda {

constexpr int span_cols = 256;  // whole steps of any format
constexpr int most_products = 8;

// out = input · (some rows of the matrix)ᵀ. It has a block for each head, task of a few tokens,
// block of rows and part of the columns.
struct ProductJob {
  Matrix matrix;  // of experts, only the shape
  ProductInput input;
  Activations out;
  const float* factors = nullptr;  // of a packed input's rows
  // For experts. A route has its own row of `out`, and row route / share of the input.
  const ExpertTask* tasks = nullptr;
  const int* routes = nullptr;
  Size offset = 0;  // of the matrix, in an expert
  int share = 1;
  // Head h has row token · heads + h of both, and the matrix's from first_row + h · head_rows.
  int heads = 1;
  int head_rows = 0;
  int first_row = 0;
  int task_count = 0;
  int row_blocks = 0;
  int slice_spans = 0;  // that a warp of the GEMV takes
  int end_block = 0;
};

struct Products {
  ProductJob all[most_products] = {};
  int count = 0;
  int parts = 1;
};

constexpr int task_bytes = 64;  // at the start of shared memory
constexpr int expert_header_bytes = task_bytes + 8 * most_expert_tokens;

constexpr int gemv_tokens = 8;         // in a task
constexpr int most_places = 32;        // spans of one token, in shared memory at once
constexpr int most_normed_spans = 64;  // of one token
constexpr int gemv_header_bytes = task_bytes + 4 * gemv_tokens * (most_places + most_normed_spans);
constexpr int staged_padding = 64;  // bytes after each token's spans, against bank conflicts

// A tile's columns are cut into slices of whole spans: 2^slice_bits for a block's warps, in each
// part. That alone sets the order of the sums.
struct GemvJob {
  Products products;
  int row_bits = 0;  // a block has 2^row_bits rows
  char spare[4] = {};
  int slice_bits = 0;
  int round_bits = 0;          // 2^round_bits spans of each slice are staged at once
  float* part_sums = nullptr;  // [block][token][row], if there are several parts
  int* counters = nullptr;     // for routing, then each block of rows
  int* part_counters = nullptr;
  const float* norm = nullptr;  // if set, the weights of an RMSNorm of the input
  float epsilon = 0;
  int place_bytes = 0;  // of a staged span: its floats, and those of `up` or the norm

  // The ops that follow may join the launch. Each is off while its output is null.
  RouteJob route{};  // of the first product
  GroupJob group{};
  RecordsJob records{};
  HiddenJob hidden{};  // these two are for experts
  CombineJob combine{};
  WriteResidualJob write{};
};

constexpr int gemm_tokens = 128;  // in a task
constexpr int gemm_rows = 2 * tile_rows * block_warps;
constexpr int gemm_stage_cols = 64;
constexpr int gemm_stages = 4;
constexpr int gemm_header_bytes = 128 + 16 * gemm_tokens;
constexpr int gemm_shared_bytes =
    gemm_header_bytes + gemm_tokens * gemm_stages * gemm_stage_cols * 2;

// A part of the columns is a whole number of these.
constexpr int gemm_unit_cols(Format format) {
  return step_shape(format).cols > gemm_stage_cols ? step_shape(format).cols : gemm_stage_cols;
}

// The GEMM's inputs are packed. With several parts, each row of `out` stands for that many.
#define KOGIA_GEMM_KERNEL(X, name, Type, ...) X(gemm_##name, Products, full_block, 1, gemm<Type>)

// With light formats, a processor holds three blocks of eight warps.
#define KOGIA_MATMUL_KERNELS(X)                                    \
  X(gemv_light, GemvJob, 3 * full_block, 1, gemv<HalfSums<false>>) \
  X(gemv_heavy, GemvJob, most_threads, 1, gemv<HalfSums<true>>)    \
  X(gemv_exact, GemvJob, most_threads, 1, gemv<FloatSums>)         \
  X(experts_light, GemvJob, full_block, 2, experts_light)          \
  X(experts_heavy, GemvJob, full_block, 2, experts_heavy)          \
  X(experts_busy, GemvJob, full_block, 1, experts_busy)            \
  X(experts_exact, GemvJob, full_block, 2, experts_exact)          \
  KOGIA_FORMATS(KOGIA_GEMM_KERNEL, X)

}  // namespace kogia::cuda
