#pragma once

// The host's side of the kernels that take blocks of queries through entries.

#include "backend/cuda/training/train_backend.h"

namespace kogia::cuda {

class QueryLaunch {
 public:
  // `queries` is [tokens × heads, width]. Values are 0 wide for a kernel that reads none.
  QueryLaunch(CudaTrainBackend& gpu, const StepPlan& plan, Tensor queries,
              std::span<const Entries> sources, Size kv_heads, Size value_width, float scale);

  void attend(Tensor out);
  // These two are for those tokens, whose rows the table has.
  void sum_heads(Interval tokens, FloatView table);
  void backward(Interval tokens, FloatView table = {});

  // backward() comes between these two. An entry's gradient from a token is up to `share` times
  // what SumBoundJob says.
  void start_sums(SumBoundJob bound, float share);
  void add_sums(AddSumsJob sums);

  QueriesJob job;

 private:
  void run(Kernel of_bf16, Kernel of_f32, Interval tokens, Size piece_blocks, Size products_width);

  CudaTrainBackend& gpu_;
  const StepPlan& plan_;
  std::span<const Entries> sources_;
  Tensor queries_;
  Size value_width_;
  const FixedSum* sums_ = nullptr;
};

}  // namespace kogia::cuda
