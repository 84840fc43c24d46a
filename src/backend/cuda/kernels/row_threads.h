// The threads that share a row in shared memory, and how they move it.

namespace kogia::cuda::kernels {

// A warp, or the whole block.
struct RowThreads {
  int index;
  int count;

  [[nodiscard]] KOGIA_DEVICE int warp() const { return index / warp_lanes; }
  [[nodiscard]] KOGIA_DEVICE int warps() const { return count / warp_lanes; }
  KOGIA_DEVICE void sync() const { count == warp_lanes ? sync_warp() : sync_block(); }

  // To aligned shared memory. The values are there after wait().
  KOGIA_DEVICE void fetch(const float* from, int cols, float* to) const {
    const int whole = is_aligned(from) ? cols & ~3 : 0;
    KOGIA_UNROLL_NONE
    for (int i = 4 * index; i < whole; i += 4 * count) copy_async(to + i, from + i);
    KOGIA_UNROLL_NONE
    for (int i = whole + index; i < cols; i += count) to[i] = from[i];
  }

  KOGIA_DEVICE void fetch(const ChainRows& from, int row, int cols, float* to) const {
    const std::byte* const data = from.data + Size{row} * from.pitch;
    if (from.format == Format::f32) return fetch(reinterpret_cast<const float*>(data), cols, to);
    KOGIA_UNROLL_NONE
    for (int col = 8 * index; col < cols; col += 8 * count) {
      float values[8];
      load_octet(data, from.format, col, cols, values);
      store_floats(values, to, col, cols);
    }
  }

  KOGIA_DEVICE void wait() const {
    commit_copies();
    wait_for_copies<0>();
    sync();
  }

  // Those columns of a row in shared memory.
  KOGIA_DEVICE void write(const float* from, ColumnRange cols, const ChainRows& to, int row) const {
    const int end = cols.first + cols.count;
    KOGIA_UNROLL_NONE
    for (int col = cols.first + 8 * index; col < end; col += 8 * count) {
      float values[8];
      load_floats<8>(from, col, end, values);
      store_octet(values, to.data + Size{row} * to.pitch, to.format, col, end);
    }
  }
};

}  // namespace kogia::cuda::kernels
