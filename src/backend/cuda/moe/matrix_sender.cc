#include "backend/cuda/moe/matrix_sender.h"

#include <atomic>

#include "base/fail.h"

namespace kogia::cuda {

void MatrixSender::send_panels(const Weight& weight, Interval rows, Size row_bytes,
                               ThreadPool& pool, bool is_pinned) {
  const Repacked& copy = *weight.repacked;
  const Size panel_bytes = panel_rows_ * row_bytes;
  for (Size row = rows.begin, end = 0; row < rows.end; row = end) {
    end = std::min(rows.end, round_up(row + 1, copy.slab_rows));
    const Size panels = divide_up(end - row, panel_rows_);
    const std::byte* from = copy.slabs[row / copy.slab_rows] + row % copy.slab_rows * row_bytes;
    if (!is_pinned) {
      std::byte* const staged = queue_.staging(panels * panel_bytes);
      pool.for_each(panels, [&](Size i, int /*thread*/) {
        std::memcpy(staged + i * panel_bytes, from + i * panel_bytes, panel_bytes);
      });
      from = staged;
    }
    queue_.send({stored_.get() + (row - rows.begin) * row_bytes, from, panels * panel_bytes});
  }
}

bool MatrixSender::send_rows(const Weight& weight, Interval rows, ThreadPool& pool) {
  const Size row_bytes = stored_row_bytes(held_format(weight), weight.cols);
  const Size count = rows.end - rows.begin;
  std::byte* const staged = queue_.staging(count * row_bytes);
  std::atomic<bool> sound = true;
  pool.for_each(count, [&](Size i, int /*thread*/) {
    if (!copy_stored_row(weight, rows.begin + i, staged + i * row_bytes)) sound = false;
  });
  queue_.send({stored_.get(), staged, count * row_bytes});
  return sound;
}

bool MatrixSender::send(const Weight& weight, const Matrix& matrix, ThreadPool& pool,
                        bool is_pinned) {
  queue_.upload({const_cast<std::byte*>(matrix.data),
                 reinterpret_cast<const std::byte*>(matrix_header(weight).data()),
                 matrix.tiles_start});
  const bool in_panels = weight.is_repacked();
  const Size row_bytes = stored_row_bytes(matrix.format, weight.cols);
  const Size sent_bytes =
      in_panels ? round_up(row_bytes, panel_block_bytes(matrix.format)) : row_bytes;
  const Size unit = std::max<Size>(panel_rows_, tile_rows);
  const Size each =
      std::min(Queue::staging_bytes / sent_bytes / unit * unit, round_up(weight.rows, unit));
  if (each == 0)
    fail("a matrix with {} columns is too wide for the GPU: use device 'cpu'", weight.cols);
  if (stored_bytes_ < each * sent_bytes) {
    queue_.finish();
    stored_ = queue_.device().allocate(each * sent_bytes);
    stored_bytes_ = each * sent_bytes;
  }
  bool sound = true;
  for (Size first = 0; first < weight.rows; first += each) {
    const Interval rows{first, std::min(weight.rows, first + each)};
    if (in_panels) send_panels(weight, rows, sent_bytes, pool, is_pinned);
    if (!in_panels) sound &= send_rows(weight, rows, pool);
    queue_.launch(
        Kernel::tile,
        {divide_up(rows.end - first, tile_rows),
         std::min(2 * matrix.steps, block_warps) * Size{warp_lanes}},
        TileJob{matrix, stored_.get(), static_cast<int>(row_bytes),
                static_cast<int>(stored_row_bytes(matrix.format, step_shape(matrix.format).cols)),
                static_cast<int>(first), static_cast<int>(rows.end - first),
                static_cast<int>(in_panels ? panel_rows_ : 0),
                in_nibbles(weight.format) && !in_panels});
    queue_.submit();
  }
  return sound;
}

}  // namespace kogia::cuda
