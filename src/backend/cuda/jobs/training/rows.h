#pragma once

// Backward steps of the ops on rows. Most give a warp a row at a time. A FloatView brings its
// gradient along, and `d` before any other name is that value's gradient.

#include "backend/cuda/jobs/engram.h"
#include "backend/cuda/jobs/mhc.h"
#include "backend/cuda/jobs/rows.h"

namespace kogia::cuda {

// Sums over all rows, such as a norm's weights' gradient. Each warp has its own, and the blocks
// that finish last add them up in a fixed tree.
struct ColumnSums {
  struct Target {
    float* data = nullptr;  // is added to; null if it is frozen
    int first = 0;
    int count = 0;
  };

  float* rows = nullptr;  // [warps, width]; null if no target wants them
  int* counters = nullptr;
  Target targets[3] = {};
  Size width = 0;
};

struct ClearJob {
  const ByteRange* ranges;
  Size count;
};

// The sums of x's columns, or with one column, of all its squares.
struct SumRowsJob {
  Activations x;
  ColumnSums sums;
  bool squares;
  char spare[7] = {};
};

// For many heads, whose rows are too short for a warp each. It has a thread for each pair.
struct RotateJob {
  struct Part {
    Activations x{};
    float cos_factor = 0;
    float sin_factor = 0;
  };

  Part parts[2];  // of one shape; the second may be empty
  RopeStage rope;
};

struct SwigluBackwardJob {
  Activations gate;
  Activations up;
  Activations dgate;  // has the result's gradient at first
  Activations dup;
  Activations dup_before;  // the same, or empty for zeros
  float limit;
  char spare[4] = {};
};

// Without a weight, x is the result. The sums are the weight's, and then the bias's.
struct NormBackwardJob {
  Activations x;
  Activations dx;  // may be empty, or `dout`
  Activations dout;
  const float* weight;
  const float* factors;
  ColumnSums sums;
  bool centers;
  char spare[7] = {};
};

// The sums are the position bias's.
struct CompressBackwardJob {
  const RowPlace* blocks;
  const int* first_rows;  // [segments]
  FloatView values;
  FloatView gates;
  FloatView position_bias;
  Activations dout;
  ColumnSums sums;
};

// A row of cells for each id that occurs.
struct EmbedBackwardJob {
  const int* ids;
  const int* ends;    // of each id's tokens
  const int* tokens;  // in order of their ids
  FloatView out;      // the table's columns may repeat in it
  FloatView table;
};

// The sums are those of the query's weight, and then of the key's.
struct GatedBackwardJob {
  AddGatedJob forward;
  ColumnSums sums;
};

// Of whichever the forward job has: coefficients, a read, and its norm. `read.out` is the result's
// gradient. The sums are the norm's, the base's and the scale's.
struct ReadBackwardJob {
  MixingJob forward;
  ColumnSums sums;
  // Of shared memory: the coefficients' gradients, and Sinkhorn's matrix and factors.
  Size warp_floats;
};

struct WriteBackwardJob {
  FloatView residual;
  Activations y;
  Activations dy;
  FloatView post;
  FloatView matrix;
};

#define KOGIA_TRAIN_ROW_KERNELS(X)                                            \
  X(clear, ClearJob, full_block, 4, clear)                                    \
  X(sum_rows, SumRowsJob, full_block, 4, sum_rows)                            \
  X(rotate, RotateJob, full_block, 4, rotate)                                 \
  X(swiglu_backward, SwigluBackwardJob, full_block, 4, swiglu_backward)       \
  X(norm_backward, NormBackwardJob, full_block, 3, norm_backward)             \
  X(compress_backward, CompressBackwardJob, full_block, 3, compress_backward) \
  X(embed_backward, EmbedBackwardJob, full_block, 4, embed_backward)          \
  X(gated_backward, GatedBackwardJob, full_block, 2, gated_backward)          \
  X(read_backward, ReadBackwardJob, full_block, 2, read_backward)             \
  X(write_backward, WriteBackwardJob, full_block, 2, write_backward)

}  // namespace kogia::cuda
