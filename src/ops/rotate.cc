#include "ops/rotate.h"

#include <complex>
#include <utility>

#include "ops/gpu_ops.h"

namespace kogia {
namespace {

template <bool interleaved>
void rotate_row(float* __restrict x, const float* cos, const float* sin, Size pairs,
                float cos_factor, float sin_factor) {
  for (Size i = 0; i < pairs; ++i) {
    float& a = x[interleaved ? 2 * i : i];
    float& b = x[interleaved ? 2 * i + 1 : i + pairs];
    const float c = cos_factor * cos[i];
    const float s = sin_factor * sin[i];
    const float turned = a * c - b * s;
    b = a * s + b * c;
    a = turned;
  }
}

// In double precision: at a million positions, a float32 angle is off by up to 0.03. A turn is the
// product of those for the position's two parts, which saves most of the trigonometry.
void fill_rope_table(const Rope& rope, Size stride, std::span<const Place> places, Interval rows,
                     const RopeTable& result, Arena& scratch) {
  constexpr Size fine_steps = 16;
  const Size pairs = result.cos.cols;
  const auto coarse = scratch.array<std::complex<double>>(pairs);
  const auto fine = scratch.matrix<std::complex<double>>(fine_steps, pairs);
  std::array<bool, fine_steps> has_fine{};
  const auto fill = [&](std::complex<double>* out, Size index, double size) {
    for (Size i = 0; i < pairs; ++i) {
      out[i] = std::polar(size, static_cast<double>(index * stride) * rope.frequencies[i]);
    }
  };
  for (Size row = rows.begin, last = -1; row < rows.end; ++row) {
    const Size rest = places[row].index % fine_steps;
    const Size whole = places[row].index - rest;
    if (std::exchange(last, whole) != whole) fill(coarse.data(), whole, rope.amplitude);
    if (!std::exchange(has_fine[rest], true)) fill(fine.row(rest), rest, 1);
    for (Size i = 0; i < pairs; ++i) {
      const std::complex<double> turn = coarse[i] * fine.row(rest)[i];
      result.cos.row(row)[i] = static_cast<float>(turn.real());
      result.sin.row(row)[i] = static_cast<float>(turn.imag());
    }
  }
}

void rotate_rows(Pass& pass, Tensor x, const RopeTable& table, float cos_factor, float sin_factor) {
  const auto timed = pass.timed("rotate");
  if (pass.gpu() != nullptr) return on_gpu::rotate(pass, x, table);
  const Size heads = x.rows / table.cos.rows;
  const auto rotate = table.interleaved ? rotate_row<true> : rotate_row<false>;
  pass.for_rows(table.cos.rows, 4 * heads * table.width(), [&](Size row) {
    for (Size head = 0; head < heads; ++head) {
      rotate(x.row(row * heads + head), table.cos.row(row), table.sin.row(row), table.cos.cols,
             cos_factor, sin_factor);
    }
  });
}

}  // namespace

RopeTable rope_table(Pass& pass, const Rope& rope, Size stride) {
  const auto timed = pass.timed("rotate");
  const std::span<const Place> places = pass.blocks(stride);
  const Size pairs = rope.width() / 2;
  const RopeTable result{pass.arena().matrix(std::ssize(places), pairs),
                         pass.arena().matrix(std::ssize(places), pairs), rope.interleaved,
                         rope.amplitude};
  pass.for_runs(std::ssize(places), 100 * pairs * std::ssize(places),
                [&](Size begin, Size end, Arena& scratch) {
                  fill_rope_table(rope, stride, places, {begin, end}, result, scratch);
                });
  if (pass.gpu() == nullptr) return result;
  return {on_gpu::put(pass, result.cos), on_gpu::put(pass, result.sin), rope.interleaved,
          rope.amplitude};
}

Tensor rotate_first(Pass& pass, Tensor x, const RopeTable& table) {
  if (x.rows == 0 || table.width() == 0) return x;
  rotate_rows(pass, x, table, 1, table.direction);
  // Turning the values back, for the ops before this one, saves keeping a copy of them.
  pass.record([&pass, x, table] {
    const float undo = 1 / (table.amplitude * table.amplitude);
    rotate_rows(pass, x, table, undo, -table.direction * undo);
    rotate_rows(pass, x.gradient(), table, 1, -table.direction);
  });
  return x;
}

Tensor rotate_last(Pass& pass, Tensor x, const RopeTable& table) {
  rotate_first(pass, x.last_cols(table.width()), table);
  return x;
}

}  // namespace kogia
