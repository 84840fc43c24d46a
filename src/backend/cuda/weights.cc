#include "backend/cuda/weights.h"

namespace kogia::cuda {

Matrix Weights::matrix_at(const Weight& weight, const std::byte* place) {
  Matrix matrix = matrix_shape(weight);
  matrix.data = place;
  if (const std::span codebook = codebook_of(weight.format); !codebook.empty()) {
    if (!copies_.contains(codebook.data())) keep_bytes(codebook.data(), 4 * std::ssize(codebook));
    matrix.codebook = reinterpret_cast<const std::int32_t*>(copy_of(codebook.data()));
  }
  return matrix;
}

Matrix Weights::send_matrix(const Weight& weight, const std::byte* place) {
  const Matrix matrix = matrix_at(weight, place);
  if (!sender_.send(weight, matrix, cpu_.pool)) cpu_.host().refuse_nan(weight);
  return matrix;
}

void Weights::keep_matrix_at(const Weight& weight, const std::byte* place) {
  matrices_[weight.data] = send_matrix(weight, place);
  if (weight.is_trainable()) sends_again_.emplace_back([=, this] { send_matrix(weight, place); });
}

Matrix Weights::send_transposed(const HeadBlocks& key_up, const std::byte* place) {
  const std::vector<std::byte> rows = transposed_rows(key_up, cpu_);
  Weight weight = transposed_shape(key_up, cpu_.precision()).weight;
  weight.data = rows.data();
  return send_matrix(weight, place);
}

const Matrix& Weights::transposed(const HeadBlocks& key_up) {
  if (const auto known = transposed_.find(key_up.weight.data); known != transposed_.end())
    return known->second;
  const std::byte* const place =
      memory_.bytes(matrix_bytes(transposed_shape(key_up, cpu_.precision()).weight));
  if (key_up.weight.is_trainable())
    sends_again_.emplace_back([=, this] { send_transposed(key_up, place); });
  return transposed_[key_up.weight.data] = send_transposed(key_up, place);
}

void Weights::keep_bytes(const void* data, Size bytes) {
  queue_.upload({make_room(data, bytes), static_cast<const std::byte*>(data), bytes});
}

// A router's bias changes too, though it has no gradient.
void Weights::keep_vector(Tensor vector) {
  const Size bytes = vector.offset_bytes(vector.rows * vector.stride);
  keep_bytes(vector.data, bytes);
  sends_again_.emplace_back([this, data = vector.data, bytes] {
    queue_.upload({copy_of(data), data, bytes});
  });
}

void Weights::keep_table(const Weight& integers) { keep_bytes(integers.data, integers.bytes()); }

void Weights::send_again() {
  for (const auto& send : sends_again_) send();
}

const Matrix* Weights::find(const Weight& weight) const {
  const auto found = matrices_.find(weight.data);
  return found != matrices_.end() ? &found->second : nullptr;
}

Tensor Weights::on_gpu(Tensor x) const {
  if (x.location == Location::device || copy_of(x.data) == nullptr) return x.detached();
  return {copy_of(x.data),
          x.rows,
          x.cols,
          x.stride,
          x.grad != nullptr ? copy_of(x.grad) : nullptr,
          x.format,
          Location::device};
}

}  // namespace kogia::cuda
