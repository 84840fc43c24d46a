// The pieces of attention and of the indexer, on float32 rows that are in the cache.

inline void dot_rows(Tensor a, Tensor b, Tensor out) {
  const Size vectors = a.cols / lanes;
  for (Size j = 0; j < b.rows; j += 4) {
    for (Size i = 0; i < a.rows; i += float_tile) {
      with_constant<float_tile>(a.rows - i, [&]<int rows>() {
        Four dots[rows];
        float_tile_dots<rows>(b.row(j), b.stride, lanes, vectors, a.row(i), a.stride, dots);
        KOGIA_UNROLL
        for (int r = 0; r < rows; ++r) store(out.row(i + r) + j, dots[r]);
      });
    }
  }
}

template <int rows, int vectors>
KOGIA_INLINE void add_product_tile(const float* a, Size a_stride, const float* b, Size b_stride,
                                   Size depth, float* out, Size out_stride) {
  Floats sums[rows][vectors];
  KOGIA_UNROLL
  for (int r = 0; r < rows; ++r) {
    KOGIA_UNROLL
    for (Size v = 0; v < vectors; ++v) sums[r][v] = load(out + r * out_stride + v * lanes);
  }
  for (Size k = 0; k < depth; ++k) {
    Floats terms[vectors];
    KOGIA_UNROLL
    for (Size v = 0; v < vectors; ++v) terms[v] = load(b + k * b_stride + v * lanes);
    KOGIA_UNROLL
    for (int r = 0; r < rows; ++r) {
      const Floats factor = broadcast(a[r * a_stride + k]);
      KOGIA_UNROLL
      for (int v = 0; v < vectors; ++v) sums[r][v] = fma(factor, terms[v], sums[r][v]);
    }
  }
  KOGIA_UNROLL
  for (int r = 0; r < rows; ++r) {
    KOGIA_UNROLL
    for (Size v = 0; v < vectors; ++v) store(out + r * out_stride + v * lanes, sums[r][v]);
  }
}

inline void add_product(Tensor a, Tensor b, Tensor out) {
  for (Size j = 0; j < b.cols; j += Size{product_vectors} * lanes) {
    with_constant<product_vectors>((b.cols - j) / lanes, [&]<int vectors>() {
      for (Size i = 0; i < a.rows; i += product_rows) {
        with_constant<product_rows>(a.rows - i, [&]<int rows>() {
          add_product_tile<rows, vectors>(a.row(i), a.stride, b.data + j, b.stride, b.rows,
                                          out.row(i) + j, out.stride);
        });
      }
    });
  }
}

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
