#pragma once

#include <cstddef>

#include "backend/cuda/jobs/activations.h"

namespace kogia::cuda {

struct CopyJob {
  FloatView from;  // its columns repeat, if `to` has more
  FloatView to;
  const int* rows = nullptr;  // if set, the row of `from` for each row of `to`
};

// out = factor · x + y, in any formats.
struct AddJob {
  Activations x;
  Activations y;  // or empty
  Activations out;
  const int* rows = nullptr;  // as CopyJob's, of x
  float factor = 1;
  char spare[4] = {};
};

struct SwigluJob {
  Activations gate;
  Activations up;
  Activations out;
  float limit;
  char spare[4] = {};
};

struct RowPlace {
  int segment;
  int index;
};

struct RopeTableJob {
  const RowPlace* places;
  const double* turns;  // [pairs], for each step of a place's index
  FloatView cos;
  FloatView sin;
  float amplitude;
  char spare[4] = {};
};

// Reads memory and keeps nothing, to measure the bandwidth.
struct ProbeJob {
  const std::byte* data;
  Size bytes;
  Size blocks;
  unsigned* sink;
};

#define KOGIA_ELEMENTWISE_KERNELS(X)                     \
  X(copy, CopyJob, full_block, 4, copy)                  \
  X(add, AddJob, full_block, 4, add)                     \
  X(swiglu, SwigluJob, full_block, 4, swiglu)            \
  X(rope_table, RopeTableJob, full_block, 4, rope_table) \
  X(probe, ProbeJob, full_block, 4, probe)

}  // namespace kogia::cuda
