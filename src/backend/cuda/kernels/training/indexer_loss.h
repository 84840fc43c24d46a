// From a token's mass and scores to its KL divergence, by a warp.

namespace kogia::cuda::kernels {

// The mass on the quarter of the entries that `merits` ranks highest. The lowest merit among them
// is found bit by bit, and of those that tie with it, the first are taken.
KOGIA_DEVICE float mass_of_quarter(const float* mass, const float* merits, int count) {
  const auto reaching = [&](Word threshold) {
    return sum_over(count, [&](int i) { return ordered(merits[i]) >= threshold ? 1.0F : 0.0F; });
  };
  const auto wanted = static_cast<float>(pieces_of(count, 4));
  Word lowest = 0;
  KOGIA_UNROLL_NONE
  for (Word bit = 0x80000000; bit != 0; bit >>= 1)
    lowest |= reaching(lowest | bit) >= wanted ? bit : 0;
  auto ties = static_cast<int>(wanted - reaching(lowest + 1));
  float sum = 0;
  for (int first = 0; first < count; first += warp_lanes) {
    const int i = first + lane_index();
    const Word merit = i < count ? ordered(merits[i]) : 0;
    const Word tied = ballot(merit == lowest);
    if (merit > lowest || (merit == lowest && count_bits(tied & ((1U << lane_index()) - 1)) < ties))
      sum += mass[i];
    ties -= count_bits(tied);
  }
  return sum_lanes(sum);
}

KOGIA_DEVICE void indexer_loss(const IndexerLossJob& job) {
  for_own_rows(static_cast<int>(job.results.rows), [&](int token) {
    const int count = visible(job.source, job.tokens[token].index).end;
    const float* const mass = row_of(job.mass, token);
    float* const scores = row_of(job.scores, token);
    const float total = sum_over(count, [&](int i) { return mass[i]; });
    const bool ranks = total > 1e-30F;
    float peak = no_score;
    for (int i = lane_index(); i < count; i += warp_lanes) peak = fmaxf(peak, scores[i]);
    peak = max_lanes(peak);
    const float log_sum =
        peak + logf(sum_over(count, [&](int i) { return expf(scores[i] - peak); }));
    float results[indexer_results] = {};
    results[kl_result] = sum_over(ranks ? count : 0, [&](int i) {
      const float target = mass[i] / total;
      return target > 0 ? target * (logf(target) - scores[i] + log_sum) : 0;
    });
    if (ranks && job.results.cols > 1 && is_finite(log_sum)) {
      const int recent = pieces_of(count, 4);
      results[all_recall] = total;
      results[best_recall] = mass_of_quarter(mass, mass, count);
      results[indexer_recall] = mass_of_quarter(mass, scores, count);
      results[recent_recall] = sum_over(recent, [&](int i) { return mass[count - recent + i]; });
    }
    KOGIA_UNROLL_ALL
    for (int i = 0; i < indexer_results; ++i) {
      if (i == lane_index() && i < job.results.cols) row_of(job.results, token)[i] = results[i];
    }
    for (int i = lane_index(); i < count; i += warp_lanes)
      scores[i] = ranks ? job.share * (expf(scores[i] - log_sum) - mass[i] / total) : 0;
  });
}

}  // namespace kogia::cuda::kernels
