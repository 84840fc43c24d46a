#pragma once

#include "backend/cuda/device/queue.h"
#include "backend/cuda/layout.h"

namespace kogia::cuda {

// Sends matrices as the host holds them, and has the GPU tile them.
class MatrixSender {
 public:
  // `panel_rows` are those of the CPU's repacked copies.
  MatrixSender(Queue& queue, Size panel_rows) : queue_(queue), panel_rows_(panel_rows) {}

  // `matrix` says where to. A repacked copy that `is_pinned` goes without the host's help. Returns
  // false for a NaN code or scale.
  [[nodiscard]] bool send(const Weight& weight, const Matrix& matrix, ThreadPool& pool,
                          bool is_pinned = false);

 private:
  void send_panels(const Weight& weight, Interval rows, Size row_bytes, ThreadPool& pool,
                   bool is_pinned);
  bool send_rows(const Weight& weight, Interval rows, ThreadPool& pool);

  Queue& queue_;
  Size panel_rows_;
  Allocation stored_;  // rows that are yet to be tiled
  Size stored_bytes_ = 0;
};

}  // namespace kogia::cuda
