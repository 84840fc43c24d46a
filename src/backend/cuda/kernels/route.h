// From a router's logits to each token's experts and their weights.

namespace kogia::cuda::kernels {

// The index of a warp's highest merit, the lowest among equals. It is then out of the running.
KOGIA_DEVICE int take_best(Word* merits, int count) {
  Word best = 0;
  int index = 0;
  for (int i = lane_index(); i < count; i += warp_lanes) {
    if (merits[i] > best) index = i;
    if (merits[i] > best) best = merits[i];
  }
  const Word highest = max_word(best);
  index = static_cast<int>(~max_word(best == highest ? ~static_cast<Word>(index) : 0));
  if (lane_index() == index % warp_lanes) merits[index] = 0;
  return index;
}

// The sum of the `count` highest.
KOGIA_DEVICE float sum_of_best(const Word* merits, int size, int count) {
  float sum = 0;
  for (int taken = 0, last = -1; taken < count; ++taken) {
    int best = -1;
    for (int i = 0; i < size; ++i) {
      const bool left =
          last < 0 || merits[i] < merits[last] || (merits[i] == merits[last] && i > last);
      if (left && (best < 0 || merits[i] > merits[best])) best = i;
    }
    sum += from_ordered(merits[last = best]);
  }
  return sum;
}

KOGIA_DEVICE void mask_losing_groups(const RouteJob& job, Word* merits, Word* group_merits) {
  const int size = cols_of(job.logits) / job.groups;
  sync_warp();
  for (int group = lane_index(); group < job.groups; group += warp_lanes) {
    group_merits[group] = ordered(sum_of_best(merits + group * size, size, job.group_best));
  }
  sync_warp();
  for (int group = lane_index(); group < job.groups; group += warp_lanes) {
    int better = 0;
    for (int i = 0; i < job.groups; ++i) {
      const Word own = group_merits[group];
      better += group_merits[i] > own || (group_merits[i] == own && i < group) ? 1 : 0;
    }
    for (int i = 0; i < size && better >= job.chosen_groups; ++i) {
      merits[group * size + i] = ordered(-infinity());
    }
  }
  sync_warp();
}

KOGIA_DEVICE void score_experts(const RouteJob& job, int token, float* scores, Word* merits) {
  const float* const logits = row_of(job.logits, token);
  const int count = cols_of(job.logits);
  float log_total = 0;
  if (job.score == Score::softmax) {
    float peak = -infinity();
    for (int e = lane_index(); e < count; e += warp_lanes) peak = fmaxf(peak, logits[e]);
    peak = max_lanes(peak);
    for (int e = lane_index(); e < count; e += warp_lanes) log_total += expf(logits[e] - peak);
    log_total = peak + logf(sum_lanes(log_total));
  }
  KOGIA_UNROLL_4
  for (int e = lane_index(); e < count; e += warp_lanes) {
    const float z = logits[e];
    const float score = job.score == Score::softmax   ? expf(z - log_total)
                        : job.score == Score::sigmoid ? sigmoid(z)
                                                      : sqrtf(z > 20 ? z : log1pf(expf(z)));
    const float merit = score + (job.bias != nullptr ? job.bias[e] : 0);
    scores[e] = is_nan(merit) ? merit : score;  // chosen, so that it reaches the logits
    merits[e] = ordered(is_nan(merit) ? infinity() : merit);
  }
}

// Of an entry of either width, the low word.
KOGIA_DEVICE int listed_expert(const RouteJob& job, int token, int index) {
  const Size entry =
      Size{job.ids != nullptr ? job.ids[token] : token} * cols_of(job.experts) + index;
  const int expert = element<int>(job.table + entry * job.entry_bytes, 0);
  return least(most(expert, 0), cols_of(job.logits) - 1);
}

// By one warp, which has four words of shared memory for each expert.
KOGIA_DEVICE void route_token(const RouteJob& job, int token) {
  const int count = cols_of(job.logits);
  const int chosen = cols_of(job.experts);
  float* const scores = shared_as<float>() + 4 * count * warp_index();
  auto* const merits = reinterpret_cast<Word*>(scores + count);
  auto* const found = reinterpret_cast<int*>(scores + 2 * count);
  score_experts(job, token, scores, merits);
  if (job.table == nullptr && job.chosen_groups < job.groups) {
    mask_losing_groups(job, merits, merits + 2 * count);
  }
  for (int i = 0; i < chosen; ++i) {
    const int expert =
        job.table != nullptr ? listed_expert(job, token, i) : take_best(merits, count);
    if (lane_index() == 0) found[i] = expert;
  }
  sync_warp();
  float total = 0;
  for (int i = 0; i < chosen; ++i) total += scores[found[i]];
  const float divisor = job.normalised ? total + 1e-20F : 1;
  for (int i = lane_index(); i < chosen; i += warp_lanes) {
    int place = 0;
    for (int j = 0; j < chosen; ++j) {
      place += found[j] < found[i] || (found[j] == found[i] && j < i) ? 1 : 0;
    }
    row_of(job.experts, token)[place] = found[i];
    row_of(job.weights, token)[place] = scores[found[i]] / divisor * job.scale;
  }
  sync_warp();
}

KOGIA_DEVICE void route(const RouteJob& job) {
  route_token(job, block_index());
  const int count = job.scores != nullptr ? cols_of(job.logits) : 0;
  for (int e = lane_index(); e < count; e += warp_lanes)
    job.scores[Size{block_index()} * count + e] = shared_as<float>()[e];
}

}  // namespace kogia::cuda::kernels
