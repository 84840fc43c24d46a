#pragma once

#include "backend/cuda/jobs/elementwise.h"
#include "backend/cuda/jobs/moe.h"

namespace kogia::cuda {

// As assign_slots, with a block for each expert. Unlike GroupJob's, the order is the routes' own,
// since the sums for an expert's gradient follow it.
struct SortRoutesJob {
  IndexView routes;
  int* ends;
  int* slots;
  int* tokens;
};

struct CombineBackwardJob {
  IndexView slots;
  FloatView weights;
  Activations dout;
  Activations results;
  Activations dresults;
  Activations dresults_before;  // the same, or empty for zeros
};

struct RouteBackwardJob {
  RouteJob forward;
  FloatView scores;
};

// One kernel counts each sequence's top scores, and a second gives each token's loss.
struct BalanceJob {
  FloatView scores;
  const RowPlace* tokens;
  const int* lengths;  // [segments]
  int* counts;         // [segments, experts]
  float* losses;
  int chosen;
  float weight;
};

#define KOGIA_TRAIN_MOE_KERNELS(X)                                         \
  X(sort_routes, SortRoutesJob, most_threads, 2, sort_routes)              \
  X(combine_backward, CombineBackwardJob, full_block, 4, combine_backward) \
  X(route_backward, RouteBackwardJob, full_block, 4, route_backward)       \
  X(count_top_scores, BalanceJob, warp_lanes, 1, count_top_scores)         \
  X(balance_loss, BalanceJob, full_block, 4, balance_loss)

}  // namespace kogia::cuda
