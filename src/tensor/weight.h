#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "tensor/format.h"
#include "tensor/view.h"

namespace kogia {

// One factor per block of a matrix. Blocks at the edges are short.
struct Scales {
  const std::byte* data = nullptr;  // [⌈rows / block_rows⌉, ⌈cols / block_cols⌉]; null for none
  Format format = Format::f32;      // f32, f16, bf16 or e8m0; fp8 for NVFP4
  Size block_rows = 1;
  Size block_cols = 1;         // a multiple of 32, but for NVFP4
  float factor = 1;            // of all NVFP4's scales
  bool is_per_tensor = false;  // most codes may then lie near zero
};

// A copy of a matrix in the order in which the kernels read it, as one slab of rows for each memory
// node. It may be filled while the model runs, and products have the same bits without it.
struct Repacked {
  Size slab_rows = 0;
  std::vector<std::byte*> slabs;
  std::atomic<bool> ready{false};
  bool is_checked = false;  // for NaN codes, in the file; a copy is checked as it is made
};

struct LowRank;

// A view of a row-major matrix [out, in] in its stored format, at any alignment. A vector is one
// row. `data` is null where only the shape and format are wanted.
struct Weight {
  Format format = Format::f32;
  Size rows = 0;
  Size cols = 0;
  const std::byte* data = nullptr;
  Scales scales{};
  float* grad = nullptr;             // of a trainable weight, which has aligned f32 data
  Repacked* repacked = nullptr;      // for whoever loads the model to fill
  const LowRank* adapter = nullptr;  // ops add its products to the weight's

  // Otherwise it is frozen, in any format: gradients pass through it, but it gets none.
  [[nodiscard]] bool is_trainable() const { return grad != nullptr; }
  [[nodiscard]] bool is_repacked() const { return repacked != nullptr && repacked->ready; }
  [[nodiscard]] Size row_bytes() const { return bytes_of(format, cols); }
  [[nodiscard]] bool scaled() const { return format == Format::fp8 || in_nibbles(format); }
  [[nodiscard]] Size scale_cols() const { return divide_up(cols, scales.block_cols); }
  [[nodiscard]] Size scale_row_bytes() const { return bytes_of(scales.format, scale_cols()); }
  [[nodiscard]] Size scale_bytes() const;
  // The `index`th of its scales, with their factor.
  [[nodiscard]] float scale(Size index) const;
  // The format whose unpacker reads it. With F16 scales, INT4 has Q4_0's values.
  [[nodiscard]] Format unpacked_as() const {
    return format == Format::int4 && scales.format == Format::f16 ? Format::q4_0 : format;
  }
  [[nodiscard]] Size bytes() const { return rows * row_bytes() + scale_bytes(); }

  // Columns [first, first + count) of a row, scaled. Plain and slow, and not for formats in
  // blocks: Kernels::decode_rows takes any.
  void decode(Size row, Size first, Size count, float* out) const;
  // The weight itself, if it is f32 and aligned. Only training may write to it.
  [[nodiscard]] FloatView floats() const {
    return {reinterpret_cast<float*>(const_cast<std::byte*>(data)), rows, cols, cols, grad};
  }
  // For i32 and i64.
  [[nodiscard]] std::int64_t integer(Size row, Size col) const;
};

// LoRA's term: a weight W acts as W + scale · B · A.
struct LowRank {
  Weight a;         // [rank, cols]
  Weight b;         // [rows, rank]
  float scale = 1;  // only in training; a frozen B has it multiplied in
  // If W is one of GGUF's two parts of kv_b, the term is still that of the whole. B then has a
  // block of rows for each head, and W's lie from `first` in it. The keys' come first, and are
  // transposed.
  Size heads = 0;
  Size first = 0;
};

// The `index`th of the unscaled values at `data`.
float decode_value(Format format, const std::byte* data, Size index);

}  // namespace kogia
