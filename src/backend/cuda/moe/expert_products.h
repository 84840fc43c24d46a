#pragma once

#include "backend/cuda/matmul/products.h"

namespace kogia::cuda {

// One pass's launches for those of a layer's experts that are on the GPU. Which arithmetic they
// take follows from shapes and formats alone, and never from where an expert is.
class ExpertProducts {
 public:
  // `shared` is the shared expert's down projection, which is yet to run.
  ExpertProducts(CudaBackend& gpu, const ExpertLayer& layer, const ExpertsJob& job,
                 const std::optional<ProductJob>& shared);

  // With so many tokens for each expert that the CPU could do little, the GPU multiplies them all,
  // in float16. Otherwise it has the CPU's arithmetic.
  [[nodiscard]] bool is_long() const { return is_long_; }

  // Sorts the routes to the experts that have a place, of which there are `count` at most. Gives
  // whether each route is missed, on the GPU.
  const int* group(const std::byte* const* places, Size count);
  // For the last group.
  void multiply();
  // The results of the routes that the last group has missed are the host's, if it has any.
  void combine(FloatView from_host = {});

 private:
  [[nodiscard]] ProductJob product(int which, const ProductInput& input, Tensor out) const;
  [[nodiscard]] bool takes_codes(int which) const;
  [[nodiscard]] Size row_bytes(int which) const;
  [[nodiscard]] RecordRows record_rows(Size rows, std::initializer_list<int> readers) const;
  [[nodiscard]] ProductInput input_of(int which, const RecordRows& records, Size rows) const;
  void launch_as_host(std::span<const ProductJob> products, const HiddenJob& hidden);
  void multiply_as_host();
  void multiply_long();
  void run_shared();

  CudaBackend& gpu_;
  const ExpertLayer& layer_;
  const ExpertsJob& job_;
  std::optional<ProductJob> shared_;
  bool has_run_shared_ = false;
  Size routes_;
  bool is_long_;
  Size task_tokens_;
  Tensor gates_, ups_, results_;  // with a row for each route
  RecordRows x_records_, hidden_records_;
  std::optional<ProductJob> packed_x_;
  GroupJob group_{};
};

}  // namespace kogia::cuda
