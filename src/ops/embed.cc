#include "ops/embed.h"

#include <algorithm>
#include <cmath>

#include "ops/gpu_ops.h"
#include "ops/products.h"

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

Tensor embed(Pass& pass, const Weight& table, std::span<const TokenId> ids, Size copies,
             AddedPositions positions) {
  const Size width = table.cols;
  const Tensor out = pass.tensor(std::ssize(ids), copies * width);
  const auto timed = pass.timed("embed");
  if (pass.gpu() != nullptr) {
    on_gpu::through_host(pass, {}, out, [&](Pass& host, Tensor /*none*/) {
      return embed(host, table, ids, 1, positions);
    });
    return out;
  }
  if (!ids.empty()) check_for_hidden_nan(pass, table);
  pass.for_runs(out.rows, out.rows * out.cols, [&](Size begin, Size end, Arena& scratch) {
    for (Size t = begin; t < end; ++t) {
      float* const row = out.row(t);
      pass.kernels().decode_rows(table, ids[t], {row, 1, width, width}, scratch);
      for (Size i = 0; i < width && positions != AddedPositions::none; ++i) {
        row[i] += position_code(positions, pass.tokens()[t].index, i, width);
      }
      for (Size copy = 1; copy < copies; ++copy) std::copy_n(row, width, row + copy * width);
    }
  });
  pass.record([&pass, &table, ids, out, width] {
    for (Size t = 0; t < out.rows; ++t) {
      for (Size first = 0; first < out.cols; first += width) {
        pass.kernels().add_scaled(out.grad_row(t) + first, 1, width, table.grad + ids[t] * width);
      }
    }
  });
  return out;
}

}  // namespace kogia
