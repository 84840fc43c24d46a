#include "ops/compress.h"

#include <algorithm>
#include <functional>

#include "ops/attend.h"

namespace kogia {

Tensor compress(Pass& pass, const Rows& values, const Rows& gates, Tensor position_bias,
                bool overlapped) {
  const Size ratio = position_bias.rows;
  const Size width = overlapped ? position_bias.cols / 2 : position_bias.cols;
  const std::span<const Place> blocks = pass.blocks(ratio);
  const Tensor out = pass.tensor(std::ssize(blocks), width);
  if (blocks.empty()) return out;
  const Size cost = out.rows * ratio * position_bias.cols * 8;
  pass.for_runs(out.rows, cost, [&](Size begin, Size end, Arena& scratch) {
    const Tensor slot_values = scratch.matrix(2 * ratio, width);
    const Tensor slot_gates = scratch.matrix(2 * ratio, width);
    for (Size i = begin; i < end; ++i) {
      const Size own = blocks[i].index * ratio;
      const Size first = overlapped && own > 0 ? own - ratio : own;
      const Size slots = own + ratio - first;
      for (Size slot = 0; slot < slots; ++slot) {
        const Place token{blocks[i].segment, first + slot};
        const Size column = overlapped && token.index >= own ? width : 0;
        float* const gate = slot_gates.row(slot);
        read_row(pass.kernels(), values, token, column, width, slot_values.row(slot));
        read_row(pass.kernels(), gates, token, column, width, gate);
        std::transform(gate, gate + width, position_bias.row(slot % ratio) + column, gate,
                       std::plus{});
      }
      pass.kernels().pool(slot_values.row_range(0, slots), slot_gates.row_range(0, slots),
                          out.row(i));
    }
  });
  return out;
}

}  // namespace kogia
