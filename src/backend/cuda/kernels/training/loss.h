// Shared memory is a word for each warp.

namespace kogia::cuda::kernels {

// visit(column, its logit, the other's), whose result the block sums. With `writes`, the results
// are the logits' gradients instead.
template <class Visit>
KOGIA_DEVICE float over_logits(const LossJob& job, bool writes, const Visit& visit) {
  float sum = 0;
  KOGIA_UNROLL_NONE
  for (int col = 8 * thread_index(); col < job.logits.cols; col += 8 * block_threads()) {
    float logits[8];
    float others[8];
    load_octet(job.logits, block_index(), col, logits);
    load_octet(job.others, block_index(), col, others);
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 8; ++i)
      sum += logits[i] = col + i < job.logits.cols ? visit(col + i, logits[i], others[i]) : 0;
    if (writes) store_octet(logits, job.dlogits, block_index(), col);
  }
  return writes ? 0 : sum_block(sum, shared_as<float>());
}

KOGIA_DEVICE float log_sum_of(const LossJob& job, bool of_others) {
  float peak = no_score;
  over_logits(job, false, [&](int, float own, float other) {
    return peak = fmaxf(peak, of_others ? other : own), 0.0F;
  });
  peak = from_ordered(max_block(ordered(peak), shared_as<Word>()));
  return peak + logf(over_logits(job, false, [&](int, float own, float other) {
           return expf((of_others ? other : own) - peak);
         }));
}

// Nothing else adds to the logits' gradient, which a row without a target leaves at 0.
KOGIA_DEVICE void token_loss(const LossJob& job) {
  const int row = block_index();
  const int target = job.targets[row];
  float loss = 0;
  if (target >= 0) {
    const bool distills = job.others.data != nullptr;
    const float log_sum = log_sum_of(job, false);
    const float shift = distills ? log_sum - log_sum_of(job, true) : 0;
    loss = distills ? over_logits(job, false,
                                  [&](int, float own, float other) {
                                    return expf(own - log_sum) * (own - other - shift);
                                  })
                    : log_sum - value_at(job.logits, row, target);
    const float weight = job.weights[row];
    if (job.dlogits.data != nullptr) {
      over_logits(job, true, [&](int col, float own, float other) {
        const float p = expf(own - log_sum);
        return weight * (distills ? p * (own - other - shift - loss) : col == target ? p - 1 : p);
      });
    }
  }
  if (thread_index() == 0) job.losses[row] = loss;
}

KOGIA_DEVICE void draft_loss(const DraftLossJob& all) {
  const LossJob& job = all.rows;
  const int row = block_index();
  const int target = job.targets[row];
  if (target < 0) {
    if (thread_index() == 0) job.losses[row] = 0;
    return;
  }
  const float log_sum = log_sum_of(job, false);
  const float other_log_sum = log_sum_of(job, true);
  const auto gap = [&](float own, float other) {
    return expf(own - log_sum) - expf(other - other_log_sum);
  };
  const auto above = [&](float own, float other) { return gap(own, other) > 0 ? 1.0F : -1.0F; };
  const float distance =
      over_logits(job, false, [&](int, float own, float other) { return fabsf(gap(own, other)); });
  const float accepted = fminf(fmaxf(1 - distance / 2, 0), 1);
  const float c = value_at(all.confidence, row, 0);
  const float softplus = fmaxf(c, 0) + log1pf(expf(-fabsf(c)));
  if (thread_index() == 0) {
    job.losses[row] =
        job.weights[row] * (all.of_target * (log_sum - value_at(job.logits, row, target)) +
                            all.of_distance * distance + softplus - accepted * c);
  }
  if (job.dlogits.data == nullptr) return;
  const float factor = all.weight * job.weights[row];
  const float mean = over_logits(job, false, [&](int, float own, float other) {
    return expf(own - log_sum) * above(own, other);
  });
  over_logits(job, true, [&](int col, float own, float other) {
    return factor *
           (expf(own - log_sum) * (all.of_target + all.of_distance * (above(own, other) - mean)) -
            (col == target ? all.of_target : 0));
  });
  if (thread_index() == 0)
    add_value(factor * (expf(c - softplus) - accepted), all.dconfidence, row, 0);
}

}  // namespace kogia::cuda::kernels
