// For kernels whose warps take a row at a time. Their blocks are full.

namespace kogia::cuda::kernels {

KOGIA_DEVICE int own_warp() { return block_index() * block_warps + warp_index(); }
KOGIA_DEVICE int all_warps() { return grid_blocks() * block_warps; }

template <class Work>
KOGIA_DEVICE void for_own_rows(int rows, const Work& work) {
  KOGIA_UNROLL_NONE
  for (int row = own_warp(); row < rows; row += all_warps()) work(row);
}

template <class Work>
KOGIA_DEVICE void for_own_octets(int cols, const Work& work) {
  KOGIA_UNROLL_NONE
  for (int col = 8 * lane_index(); col < cols; col += 8 * warp_lanes) work(col);
}

template <class Term>
KOGIA_DEVICE float sum_over(int count, const Term& term) {
  float sum = 0;
  for (int i = lane_index(); i < count; i += warp_lanes) sum += term(i);
  return sum_lanes(sum);
}

KOGIA_DEVICE float dot_octets(const float* a, const float* b, float sum) {
  KOGIA_UNROLL_ALL
  for (int i = 0; i < 8; ++i) sum = fmaf(a[i], b[i], sum);
  return sum;
}

KOGIA_DEVICE float dot_rows(const Activations& a, Size a_row, const Activations& b, Size b_row) {
  float sum = 0;
  for_own_octets(a.cols, [&](int col) {
    float left[8];
    float right[8];
    load_octet(a, a_row, col, left);
    load_octet(b, b_row, col, right);
    sum = dot_octets(left, right, sum);
  });
  return sum_lanes(sum);
}

KOGIA_DEVICE float* grad_of(const FloatView& matrix, Size row) {
  return matrix.grad + row * matrix.stride;
}

KOGIA_DEVICE Activations as_row(const float* values, int cols) {
  return {reinterpret_cast<std::byte*>(const_cast<float*>(values)), 0, 1, cols};
}

KOGIA_DEVICE void add_octet(const float* values, const Activations& x, Size row, int col) {
  float sums[8];
  load_octet(x, row, col, sums);
  KOGIA_UNROLL_ALL
  for (int i = 0; i < 8; ++i) sums[i] += values[i];
  store_octet(sums, x, row, col);
}

// These two are as value_at.
KOGIA_DEVICE void set_value(float value, const Activations& x, Size row, int col) {
  if (x.format == Format::f32) {
    reinterpret_cast<float*>(row_of(x, row))[col] = value;
  } else {
    reinterpret_cast<Half*>(row_of(x, row))[col] = static_cast<Half>(pack_bf16(value, 0));
  }
}
KOGIA_DEVICE void add_value(float value, const Activations& x, Size row, int col) {
  set_value(value_at(x, row, col) + value, x, row, col);
}

// The warp's own, as zeros. Null if there are none.
KOGIA_DEVICE float* start_sums(const ColumnSums& sums) {
  if (sums.rows == nullptr) return nullptr;
  float* const own = sums.rows + own_warp() * sums.width;
  for (int i = lane_index(); i < sums.width; i += warp_lanes) own[i] = 0;
  sync_warp();
  return own;
}

// A block adds its warps' sums, the last of eight blocks adds theirs, and so on.
KOGIA_DEVICE void finish_sums(const ColumnSums& sums) {
  if (sums.rows == nullptr) return;
  sync_block();
  int* counters = sums.counters;
  KOGIA_UNROLL_NONE
  for (int step = 1;; step *= block_warps) {
    const int span = step * block_warps;
    const int first = block_index() * block_warps / span * span;
    const int terms = least(pieces_of(all_warps() - first, step), block_warps);
    if (step > 1) {
      if (!is_last_block(counters + first / span, terms)) return;
      counters += pieces_of(all_warps(), span);
    }
    const bool is_top = span >= all_warps();
    float* const rows = sums.rows + first * sums.width;
    KOGIA_UNROLL_NONE
    for (int col = thread_index(); col < sums.width; col += full_block) {
      float sum = 0;
      KOGIA_UNROLL_ALL
      for (int i = 0; i < block_warps; ++i)
        sum += i < terms ? rows[i * step * sums.width + col] : 0;
      rows[col] = sum;
      KOGIA_UNROLL_ALL
      for (const ColumnSums::Target& target : sums.targets) {
        if (is_top && target.data != nullptr && col >= target.first &&
            col < target.first + target.count)
          target.data[col - target.first] += sum;
      }
    }
    if (is_top) return;
  }
}

}  // namespace kogia::cuda::kernels
