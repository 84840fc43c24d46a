#include "ops/attention/compress.h"

namespace kogia {

Tensor compress(Pass& pass, const CacheRows& values, const CacheRows& gates, Tensor position_bias,
                bool overlapped) {
  check_shapes("compress", values.stream.width == position_bias.cols &&
                               gates.stream.width == position_bias.cols);
  const auto timed = pass.backend().timed("compress");
  const PlanTable<Place> blocks = pass.plan().blocks(position_bias.rows);
  // Later tensors keep their addresses from step to step, whether or not a block ends.
  const Size most = total(pass.plan().segments(), [&](const Segment& segment) {
    return divide_up(segment.length(), position_bias.rows);
  });
  const Tensor room = pass.tensor(most, position_bias.cols / (overlapped ? 2 : 1));
  const CompressJob job{values,     gates,  position_bias,
                        overlapped, blocks, room.row_range(0, blocks.tensor.rows)};
  if (job.out.rows == 0) return job.out;
  pass.backend().compress(job);
  pass.record([&pass, job](Backward& backward) { backward.compress_backward(pass.plan(), job); });
  return job.out;
}

}  // namespace kogia
