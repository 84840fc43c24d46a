#include <algorithm>
#include <cmath>

#include "backend/cpu/matmul/stored_matmul.h"
#include "backend/cpu/positions.h"
#include "base/fs/mapping.h"

namespace kogia {
namespace {

float position_code(AddedPositions kind, Size position, Size dimension, Size width) {
  if (kind == AddedPositions::integer) return static_cast<float>(position);
  if (kind == AddedPositions::binary) {
    return dimension < 63 ? static_cast<float>(position >> dimension & 1) : 0;
  }
  const double angle = static_cast<double>(position) /
                       std::pow(10000.0, static_cast<double>(dimension - dimension % 2) /
                                             static_cast<double>(width));
  return static_cast<float>(dimension % 2 == 0 ? std::sin(angle) : std::cos(angle));
}

}  // namespace

void add_position(AddedPositions kind, Size position, std::span<float> embedding) {
  for (Size i = 0; i < std::ssize(embedding) && kind != AddedPositions::none; ++i)
    embedding[i] += position_code(kind, position, i, std::ssize(embedding));
}

void CpuBackend::embed(const StepPlan& plan, const Weight& table, const PlanTable<TokenId>& ids,
                       AddedPositions positions, Tensor out) {
  const Size width = table.cols;
  if (out.rows > 0) check_for_hidden_nan(*this, table);
  // Rows may be on disk. Asking for a wide one is cheap beside the rest of its token's work.
  const Size row_bytes = table.row_bytes();
  const bool reads_ahead = row_bytes >= 4096 && !table.is_trainable() && !table.is_repacked();
  for_runs(out.rows, out.rows * out.cols, [&](Size begin, Size end, Arena& own) {
    for (Size t = begin + 1; reads_ahead && t < end; ++t) {
      read_ahead(table.data + ids.values[t] * row_bytes, row_bytes);
    }
    for (Size t = begin; t < end; ++t) {
      float* const row = out.host().row(t);
      kernels.decode_rows(table, ids.values[t], {row, 1, width, width}, own);
      add_position(positions, plan.tokens()[t].index, std::span(row, width));
      for (Size first = width; first < out.cols; first += width)
        std::copy_n(row, width, row + first);
    }
  });
}

// Threads share out the table's rows, so each is summed in order.
void CpuBackend::embed_backward(const Weight& table, const PlanTable<TokenId>& ids, Tensor out) {
  const Size pieces = wanted_pieces();
  for_runs(pieces, out.rows * out.cols, [&](Size begin, Size end, Arena& /*own*/) {
    for (Size t = 0; t < out.rows; ++t) {
      if (ids.values[t] % pieces < begin || ids.values[t] % pieces >= end) continue;
      for (Size first = 0; first < out.cols; first += table.cols) {
        kernels.add_scaled(out.host().grad_row(t) + first, 1, table.cols,
                           table.floats().grad_row(ids.values[t]));
      }
    }
  });
}

}  // namespace kogia
