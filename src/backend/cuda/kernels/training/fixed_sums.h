// Before and after the blocks that add to entries' gradients in fixed point.

namespace kogia::cuda::kernels {

// An entry's gradient from one query is at most ‖dout‖ as a value, and as a key at most
// 2 · scale · ‖dout‖ · ‖value‖ · ‖query‖. NaN has the highest bits, and so reaches the unit.
KOGIA_DEVICE void bound_sums(const SumBoundJob& job) {
  for (Size i = Size{block_index()} * full_block + thread_index(); i < job.sum_count;
       i += Size{grid_blocks()} * full_block)
    job.sums[i] = 0;
  Word largest[3] = {};  // a value's term, a key's without its value, and a value
  const auto note = [&](int which, float size) {
    largest[which] = size_bits(size) > largest[which] ? size_bits(size) : largest[which];
  };
  for_own_rows(job.queries.rows, [&](int row) {
    const float query = sqrtf(dot_rows(job.queries, row, job.queries, row));
    if (const int heads = job.head_weights.cols; heads > 0)
      return note(0, query * job.scale * value_at(job.head_weights, row / heads, row % heads));
    const float dout = sqrtf(dot_rows(job.dout, row, job.dout, row));
    const float mean = dot_rows(job.dout, row, job.out, row);
    if (lane_index() == 0) job.means[row] = mean;
    note(0, dout + 0 * mean);
    note(1, 2 * job.scale * dout * query);
  });
  KOGIA_UNROLL_NONE
  for (const Activations& values : job.values)
    for_own_rows(values.rows, [&](int row) { note(2, sqrtf(dot_rows(values, row, values, row))); });

  auto* const maxima = reinterpret_cast<Word*>(job.counters + 1);
  KOGIA_UNROLL_ALL
  for (int i = 0; i < 3; ++i) {
    const Word own = max_block(largest[i], shared_as<Word>());
    if (thread_index() == 0) raise_atomically(maxima + i, own);
  }
  if (!is_last_block(job.counters, grid_blocks()) || thread_index() != 0) return;
  const float bound = job.reach * (float_of(maxima[0]) + float_of(maxima[1]) * float_of(maxima[2]));
  const int exponent = least(2 * 127 + 60 - static_cast<int>(size_bits(bound) >> 23), 253);
  *job.unit = is_finite(bound) ? float_of(exponent << 23) : 0 * bound;
  maxima[0] = maxima[1] = maxima[2] = 0;
}

KOGIA_DEVICE void add_sums(const AddSumsJob& job) {
  const float unit = 1 / *job.unit;
  const FixedSum* sums = job.sums;
  KOGIA_UNROLL_NONE
  for (const Activations& gradient : job.gradients) {
    for_own_rows(gradient.rows, [&](int row) {
      for (int col = lane_index(); col < gradient.cols; col += warp_lanes) {
        const auto sum = static_cast<std::int64_t>(sums[Size{row} * gradient.cols + col]);
        add_value(static_cast<float>(sum) * unit, gradient, row, col);
      }
    });
    sums += Size{gradient.rows} * gradient.cols;
  }
  const int heads = job.sinks.grad != nullptr ? cols_of(job.sinks) : 0;
  for (int head = block_index(); head < heads; head += grid_blocks()) {
    float sum = 0;
    KOGIA_UNROLL_4
    for (Size row = Size{thread_index()} * heads + head; row < job.tokens * heads;
         row += full_block * heads)
      sum -= expf(job.sinks.data[head] - job.log_sums[row]) * job.means[row];
    sum = sum_block(sum, shared_as<float>());
    if (thread_index() == 0) job.sinks.grad[head] += sum;
  }
}

}  // namespace kogia::cuda::kernels
