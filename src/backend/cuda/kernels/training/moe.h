// The experts' slots, and the backward steps around their products.

namespace kogia::cuda::kernels {

// A thread takes a run of the routes. Shared memory is a word for each warp.
KOGIA_DEVICE void sort_routes(const SortRoutesJob& job) {
  const int expert = block_index();
  const auto count = static_cast<int>(job.routes.rows * job.routes.cols);
  const int each = pieces_of(count, block_threads());
  const int begin = least(thread_index() * each, count);
  const int end = least(begin + each, count);
  int earlier = 0;  // routes, to other experts
  int own = 0;
  for (int i = begin; i < end; ++i) {
    earlier += job.routes.data[i] < expert ? 1 : 0;
    own += job.routes.data[i] == expert ? 1 : 0;
  }
  int* const room = shared_as<int>();
  int& first = room[warp_count()];
  const bool is_last = thread_index() == block_threads() - 1;
  earlier += sum_before(earlier, room);
  if (is_last) first = earlier;
  int slot = sum_before(own, room);
  slot += first;
  if (is_last) job.ends[expert] = slot + own;
  for (int i = begin; i < end; ++i) {
    if (job.routes.data[i] != expert) continue;
    job.slots[i] = slot;
    job.tokens[slot++] = i / cols_of(job.routes);
  }
}

KOGIA_DEVICE void combine_backward(const CombineBackwardJob& job) {
  for_own_rows(job.dout.rows, [&](int token) {
    for (int route = 0; route < job.slots.cols; ++route) {
      const int slot = row_of(job.slots, token)[route];
      const float weight = row_of(job.weights, token)[route];
      float dweight = 0;
      for_own_octets(job.dout.cols, [&](int col) {
        float dout[8];
        float values[8];
        load_octet(job.dout, token, col, dout);
        load_octet(job.results, slot, col, values);
        dweight = dot_octets(dout, values, dweight);
        load_octet(job.dresults_before, slot, col, values);
        KOGIA_UNROLL_ALL
        for (int i = 0; i < 8; ++i) values[i] = fmaf(weight, dout[i], values[i]);
        store_octet(values, job.dresults, slot, col);
      });
      dweight = sum_lanes(dweight);
      if (lane_index() == 0) grad_of(job.weights, token)[route] += dweight;
    }
  });
}

KOGIA_DEVICE void route_backward(const RouteBackwardJob& all) {
  const RouteJob& job = all.forward;
  const int count = cols_of(job.logits);
  const int chosen = cols_of(job.experts);
  for_own_rows(static_cast<int>(job.logits.rows), [&](int token) {
    const int* const experts = row_of(job.experts, token);
    const float* const dweights = grad_of(job.weights, token);
    const float* const scores = row_of(all.scores, token);
    float* const dscores = grad_of(all.scores, token);
    const float weighted =
        job.normalised
            ? sum_over(chosen, [&](int i) { return row_of(job.weights, token)[i] * dweights[i]; })
            : 0;
    const float divisor =
        job.normalised ? sum_over(chosen, [&](int i) { return scores[experts[i]]; }) + 1e-20F : 1;
    const float mean = sum_over(count, [&](int e) {
      for (int i = 0; i < chosen; ++i) {
        if (experts[i] == e) dscores[e] += (job.scale * dweights[i] - weighted) / divisor;
      }
      return scores[e] * dscores[e];
    });
    for (int e = lane_index(); e < count; e += warp_lanes) {
      const float score = scores[e];
      grad_of(job.logits, token)[e] +=
          job.score == Score::softmax   ? score * (dscores[e] - mean)
          : job.score == Score::sigmoid ? dscores[e] * score * (1 - score)
          : score > 0 ? dscores[e] * sigmoid(row_of(job.logits, token)[e]) / (2 * score)
                      : 0;
    }
  });
}

// A block is a warp, with a word of shared memory for each expert.
KOGIA_DEVICE void count_top_scores(const BalanceJob& job) {
  const int count = cols_of(job.scores);
  auto* const merits = shared_as<Word>();
  for (int e = lane_index(); e < count; e += warp_lanes)
    merits[e] = ordered(row_of(job.scores, block_index())[e]);
  for (int i = 0; i < job.chosen; ++i) {
    const int expert = take_best(merits, count);
    if (lane_index() == 0)
      add_atomically(job.counts + Size{job.tokens[block_index()].segment} * count + expert, 1);
  }
}

// Σₑ fₑ · pₑ, with fₑ expert e's share of the sequence's top scores, 1 if even, and pₑ its share of
// the token's scores.
KOGIA_DEVICE void balance_loss(const BalanceJob& job) {
  const int count = cols_of(job.scores);
  for_own_rows(static_cast<int>(job.scores.rows), [&](int token) {
    const int segment = job.tokens[token].segment;
    const float* const scores = row_of(job.scores, token);
    const float one =
        static_cast<float>(count) / static_cast<float>(job.chosen * job.lengths[segment]);
    const auto share = [&](int e) {
      return one * static_cast<float>(job.counts[Size{segment} * count + e]);
    };
    const float total = sum_over(count, [&](int e) { return scores[e]; }) + 1e-20F;
    const float mean = sum_over(count, [&](int e) { return scores[e] * share(e); }) / total;
    if (lane_index() == 0) job.losses[token] = mean;
    for (int e = lane_index(); e < count && job.scores.grad != nullptr; e += warp_lanes)
      grad_of(job.scores, token)[e] += job.weight * (share(e) - mean) / total;
  });
}

}  // namespace kogia::cuda::kernels
