// How threads find their work, and sum together. Every sum has one order, set by the block's size.

namespace kogia::cuda::kernels {

KOGIA_DEVICE int lane_index() { return thread_index() & (warp_lanes - 1); }
KOGIA_DEVICE int warp_index() { return thread_index() >> 5; }
KOGIA_DEVICE int warp_count() { return block_threads() >> 5; }

// The compiler then keeps nothing that follows from it in registers, all through an outer loop.
KOGIA_DEVICE int anew(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

KOGIA_DEVICE int least(int a, int b) { return a < b ? a : b; }
KOGIA_DEVICE int most(int a, int b) { return a > b ? a : b; }
KOGIA_DEVICE int pieces_of(int count, int each) { return (count + each - 1) / each; }

KOGIA_DEVICE float infinity() { return float_of(0x7F800000); }
KOGIA_DEVICE Word size_bits(float value) { return bits_of(value) & 0x7FFFFFFF; }
KOGIA_DEVICE bool is_finite(float value) { return size_bits(value) < 0x7F800000; }
KOGIA_DEVICE bool is_nan(float value) { return size_bits(value) > 0x7F800000; }
KOGIA_DEVICE float sigmoid(float x) { return 1 / (1 + expf(-x)); }

// 1 / rms. An overflow must not pass for a row of zeros.
KOGIA_DEVICE float rms_factor(float squares, int cols, float epsilon) {
  return is_finite(squares) ? 1 / sqrtf(squares / static_cast<float>(cols) + epsilon)
                            : float_of(0x7FC00000);
}

// A number that sorts as the value does, with −0 counted as 0.
KOGIA_DEVICE Word ordered(float value) {
  const Word bits = bits_of(value + 0.0F);
  return bits >> 31 != 0 ? ~bits : bits | 0x80000000;
}

KOGIA_DEVICE float from_ordered(Word key) {
  return float_of(key >> 31 != 0 ? key & 0x7FFFFFFF : ~key);
}

template <class T>
KOGIA_DEVICE T* row_of(const View<T>& matrix, Size row) {
  return matrix.data + row * matrix.stride;
}

template <class T>
KOGIA_DEVICE int cols_of(const View<T>& matrix) {
  return static_cast<int>(matrix.cols);
}

template <class T>
KOGIA_DEVICE T element(const std::byte* array, int index) {
  return reinterpret_cast<const T*>(array)[index];
}

template <class T>
KOGIA_DEVICE T* shared_as(int offset = 0) {
  return reinterpret_cast<T*>(shared_memory() + offset);
}

KOGIA_DEVICE bool is_aligned(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer) % 16 == 0;
}

// For kernels with a thread for each value, and blocks within one row.
struct Cell {
  int row;
  int col;
  bool inside;
};

KOGIA_DEVICE Cell own_cell(int cols) {
  const int pieces = pieces_of(cols, block_threads());
  const int col = block_index() % pieces * block_threads() + thread_index();
  return {block_index() / pieces, col, col < cols};
}

// The same for eight values, from the cell's column.
KOGIA_DEVICE Cell own_octet(int cols) {
  const Cell cell = own_cell(pieces_of(cols, 8));
  return {cell.row, 8 * cell.col, cell.inside};
}

KOGIA_DEVICE float from_partner(float value, int mask) {
  return float_of(shuffle(bits_of(value), lane_index() ^ mask));
}

// Over runs of that many lanes.
KOGIA_DEVICE float sum_lanes(float value, int lanes = warp_lanes) {
  KOGIA_UNROLL_ALL
  for (int mask = lanes / 2; mask > 0; mask /= 2) value += from_partner(value, mask);
  return value;
}

KOGIA_DEVICE float max_lanes(float value, int lanes = warp_lanes) {
  KOGIA_UNROLL_ALL
  for (int mask = lanes / 2; mask > 0; mask /= 2) value = fmaxf(value, from_partner(value, mask));
  return value;
}

// `room` is shared, with a place for each warp, and is free again afterwards.
KOGIA_DEVICE float sum_block(float value, float* room) {
  value = sum_lanes(value);
  if (warp_count() == 1) return value;
  if (lane_index() == 0) room[warp_index()] = value;
  sync_block();
  value = 0;
  for (int warp = 0; warp < warp_count(); ++warp) value += room[warp];
  sync_block();
  return value;
}

KOGIA_DEVICE Word max_block(Word value, Word* room) {
  value = max_word(value);
  if (lane_index() == 0) room[warp_index()] = value;
  sync_block();
  value = max_word(lane_index() < warp_count() ? room[lane_index()] : 0);
  sync_block();
  return value;
}

// Whether this is the last of that many blocks to come here. It then sees all that they wrote, and
// the counter is 0 again.
KOGIA_DEVICE bool is_last_block(int* counter, int blocks) {
  sync_block();
  bool last = false;
  if (thread_index() == 0) {
    fence();
    last = add_atomically(counter, 1) == blocks - 1;
    if (last) *counter = 0;
    fence();
  }
  return sync_block_any(last);
}

// Over this lane and those before it.
KOGIA_DEVICE int sum_up_to_lane(int value) {
  KOGIA_UNROLL_ALL
  for (int step = 1; step < warp_lanes; step *= 2) {
    const auto other = static_cast<int>(shuffle(value, most(lane_index() - step, 0)));
    if (lane_index() >= step) value += other;
  }
  return value;
}

// The sum over the threads before this one. `room` is as above.
KOGIA_DEVICE int sum_before(int value, int* room) {
  int sum = sum_up_to_lane(value);
  if (lane_index() == warp_lanes - 1) room[warp_index()] = sum;
  sync_block();
  for (int warp = 0; warp < warp_index(); ++warp) sum += room[warp];
  sync_block();
  return sum - value;
}

// `count` values from column `first` of a row, with zeros past its end. A null row is all zeros.
template <int count>
KOGIA_DEVICE void load_floats(const float* row, int first, int cols, float* values) {
  if (row != nullptr && first + count <= cols && is_aligned(row + first)) {
    Word words[count];
    KOGIA_UNROLL_ALL
    for (int i = 0; i < count; i += 4) load_four(row + first + i, words + i);
    KOGIA_UNROLL_ALL
    for (int i = 0; i < count; ++i) values[i] = float_of(words[i]);
  } else {
    KOGIA_UNROLL_ALL
    for (int i = 0; i < count; ++i) {
      values[i] = row != nullptr && first + i < cols ? row[first + i] : 0;
    }
  }
}

}  // namespace kogia::cuda::kernels
