// Products of float32 matrices that are in the cache, with lanes along the output's columns. Unlike
// `multiply` these need no sum over lanes, so they stay fast when the shared dimension is short.

inline void transpose(Tensor x, Tensor out) {
  for (Size i = 0; i < x.rows; i += lanes) {
    for (Size j = 0; j < x.cols; j += 4) {
      Ints columns[4];
      load_blocks(reinterpret_cast<const std::byte*>(x.row(i) + j), 4 * x.stride, columns);
      KOGIA_UNROLL
      for (int c = 0; c < 4; ++c) store(out.row(j + c) + i, columns[c]);
    }
  }
}

template <int rows, int vectors>
KOGIA_INLINE void product_tile(const float* a, Size row_step, Size col_step, const float* b,
                               Size b_stride, Size depth, float* out, Size out_stride, bool add) {
  Floats sums[rows][vectors];
  KOGIA_UNROLL
  for (int r = 0; r < rows; ++r) {
    KOGIA_UNROLL
    for (Size v = 0; v < vectors; ++v) {
      sums[r][v] = add ? load(out + r * out_stride + v * lanes) : Floats{};
    }
  }
  for (Size k = 0; k < depth; ++k, a += col_step, b += b_stride) {
    Floats terms[vectors];
    KOGIA_UNROLL
    for (Size v = 0; v < vectors; ++v) terms[v] = load(b + v * lanes);
    KOGIA_UNROLL
    for (int r = 0; r < rows; ++r) {
      const Floats factor = broadcast(a[r * row_step]);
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

inline void product(const Strided& a, Tensor b, Tensor out, bool add) {
  for (Size j = 0; j < b.cols; j += Size{product_vectors} * lanes) {
    with_constant<product_vectors>((b.cols - j) / lanes, [&]<int vectors>() {
      for (Size i = 0; i < a.rows; i += product_rows) {
        with_constant<product_rows>(a.rows - i, [&]<int rows>() {
          product_tile<rows, vectors>(a.data + i * a.row_step, a.row_step, a.col_step, b.data + j,
                                      b.stride, b.rows, out.row(i) + j, out.stride, add);
        });
      }
    });
  }
}
