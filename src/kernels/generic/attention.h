// The pieces of attention and of the indexer, on float32 rows that are in the cache.

inline void softmax_step(Tensor scores, const Interval* visible, const Softmax& state) {
  Ints lane{};
  for (int i = 0; i < lanes; ++i) lane[i] = i;
  for (Size q = 0; q < scores.rows; ++q) {
    float* const row = scores.row(q);
    const auto begin = static_cast<std::int32_t>(visible[q].begin);
    const auto end = static_cast<std::int32_t>(visible[q].end);
    Floats peaks = broadcast(state.peak[q]);
    for (std::int32_t j = 0; j < scores.cols; j += lanes) {
      const Ints column = lane + j;
      const Floats masked =
          ((column >= begin) & (column < end)) != 0 ? load(row + j) : broadcast(minus_infinity);
      store(row + j, masked);
      peaks = max(peaks, masked);
    }
    const float peak = max_lane(peaks);
    Floats sum{};
    for (Size j = 0; j < scores.cols; j += lanes) {
      const Floats weights = exp(load(row + j) - peak);
      store(row + j, weights);
      sum += weights;
    }
    if (peak != state.peak[q]) {
      const Floats shrink = exp(broadcast(state.peak[q] - peak));
      float* const values = state.values.row(q);
      for (Size j = 0; j < state.values.cols; j += lanes)
        store(values + j, load(values + j) * shrink);
      state.sum[q] *= shrink[0];
      state.peak[q] = peak;
    }
    state.sum[q] += sum_lanes(sum);
  }
}

inline void relu_sum(Tensor dots, const float* weights, float* out) {
  for (Size j = 0; j < dots.cols; j += lanes) {
    Floats sum{};
    for (Size h = 0; h < dots.rows; ++h) {
      sum = fma(broadcast(weights[h]), max(load(dots.row(h) + j), Floats{}), sum);
    }
    store(out + j, sum);
  }
}
