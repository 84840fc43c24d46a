#include "backend/cpu/newton_schulz.h"

#include <array>

#include "backend/cpu/matmul/gemm.h"

namespace kogia {
namespace {

static_assert(newton_schulz_steps.size() % 2 == 0, "the result must end in the caller's matrix");

constexpr Size band_cols = 64;

// out = a · b, known to be symmetric: bands of columns down to the diagonal, and their mirror
// image.
template <class Multiply>
void symmetric_product(FloatView a, const Strided& b, FloatView out, Arena& arena,
                       const Multiply& multiply) {
  const Arena::Scope scope(arena);
  const auto bands = arena.array<Gemm>(divide_up(out.cols, band_cols));
  for (Size first = 0; first < out.cols; first += band_cols) {
    const Size end = std::min(first + band_cols, out.cols);
    Strided columns = b;
    columns.data += first * b.col_step;
    columns.cols = end - first;
    bands[first / band_cols] = {a.row_range(0, end), columns,
                                out.row_range(0, end).col_range(first, end - first)};
  }
  multiply(bands);
  for (Size first = 0; first + band_cols < out.cols; first += band_cols) {
    for (Size i = first + band_cols; i < out.rows; ++i) {
      for (Size j = first; j < first + band_cols; ++j) out.row(i)[j] = out.row(j)[i];
    }
  }
}

template <class Multiply>
void orthogonalise(FloatView x, Arena& arena, const Multiply& multiply) {
  const Arena::Scope scope(arena);
  // Padded, or a column of a matrix whose width is a power of two would share one cache set.
  const auto square = [&] {
    return arena.matrix(x.rows, round_up(x.rows, padding) + padding).first_cols(x.rows);
  };
  const FloatView gram = square();
  const FloatView factor = square();
  FloatView next = arena.matrix(x.rows, x.cols);
  for (const auto& [alpha, beta, gamma] : newton_schulz_steps) {
    symmetric_product(x, transposed(x), gram, arena, multiply);
    symmetric_product(gram, gram, factor, arena, multiply);
    for (Size i = 0; i < x.rows; ++i) {
      float* const row = factor.row(i);
      for (Size j = 0; j < x.rows; ++j) row[j] = beta * gram.row(i)[j] + gamma * row[j];
      row[i] += alpha;
    }
    multiply(std::array{Gemm{factor, x, next}});
    std::swap(x, next);
  }
}

}  // namespace

void orthogonalise_on_one_thread(const Kernels& kernels, Arena& scratch, FloatView x) {
  orthogonalise(x, scratch, [&](std::span<const Gemm> jobs) {
    for (const Gemm& job : jobs) kernels.gemm(job, scratch);
  });
}

void orthogonalise_on_all_threads(CpuBackend& cpu, FloatView x) {
  orthogonalise(x, cpu.arena(), [&](std::span<const Gemm> jobs) { gemm(cpu, jobs); });
}

}  // namespace kogia
