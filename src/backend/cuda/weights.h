#pragma once

#include <unordered_map>

#include "backend/cuda/moe/matrix_sender.h"

namespace kogia::cuda {

// The GPU's copies of a model's weights that stay there, which go by the address of the host's
// data.
class Weights {
 public:
  Weights(Queue& queue, CpuBackend& cpu, Arena::Device memory)
      : queue_(queue),
        cpu_(cpu),
        sender_(queue, cpu.kernels.panel_rows),
        memory_(std::move(memory)) {}

  void reserve(Size bytes) { memory_.reserve(bytes); }
  // Fails if it holds NaN.
  void keep_matrix(const Weight& weight) {
    keep_matrix_at(weight, memory_.bytes(matrix_bytes(weight)));
  }
  void keep_matrix_at(const Weight& weight, const std::byte* place);
  // Takes another's frozen matrices, which must be there and stay.
  void borrow(const Weights& lender) { matrices_ = lender.matrices_; }
  // These two are copied as they are.
  void keep_vector(Tensor vector);
  void keep_table(const Weight& integers);
  // Room for a copy of the host's memory, which is yet to be sent.
  std::byte* make_room(const void* data, Size bytes) {
    return copies_[data] = memory_.bytes(bytes);
  }
  // After training has changed the host's weights.
  void send_again();

  // As it would be at that place.
  Matrix matrix_at(const Weight& weight, const std::byte* place);
  // Null if it has not been kept.
  [[nodiscard]] const Matrix* find(const Weight& weight) const;
  // It is kept at the first call.
  const Matrix& transposed(const HeadBlocks& key_up);
  // These must have been kept, unless the vector is empty or on the GPU already.
  [[nodiscard]] const Matrix& matrix(const Weight& weight) const {
    return matrices_.at(weight.data);
  }
  [[nodiscard]] Tensor on_gpu(Tensor x) const;
  [[nodiscard]] FloatView vector(Tensor x) const { return on_gpu(x).view(Location::device); }
  // Of anything but a matrix. Null if there is none.
  [[nodiscard]] std::byte* copy_of(const void* data) const {
    const auto found = copies_.find(data);
    return found != copies_.end() ? found->second : nullptr;
  }

 private:
  Matrix send_matrix(const Weight& weight, const std::byte* place);
  Matrix send_transposed(const HeadBlocks& key_up, const std::byte* place);
  void keep_bytes(const void* data, Size bytes);

  Queue& queue_;
  CpuBackend& cpu_;
  MatrixSender sender_;
  Arena memory_;
  std::unordered_map<const void*, Matrix> matrices_, transposed_;
  std::unordered_map<const void*, std::byte*> copies_;
  std::vector<std::function<void()>> sends_again_;
};

}  // namespace kogia::cuda
