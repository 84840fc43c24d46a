#include <array>
#include <complex>
#include <utility>

#include "backend/cpu/cpu_backend.h"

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

// In double precision: at a million positions, a float32 angle is off by up to 0.03. A rotation is
// the product of those for the position's two parts, which saves most of the trigonometry.
void fill_rope_table(const Rope& rope, Size stride, std::span<const Place> places, Interval rows,
                     FloatView cos, FloatView sin, Arena& scratch) {
  constexpr Size fine_steps = 16;
  const Size pairs = cos.cols;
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
      cos.row(row)[i] = static_cast<float>(turn.real());
      sin.row(row)[i] = static_cast<float>(turn.imag());
    }
  }
}

}  // namespace

void CpuBackend::rope_table(const Rope& rope, Size stride, const PlanTable<Place>& places,
                            const RopeTable& table) {
  const FloatView cos = table.cos.host();
  for_runs(cos.rows, 100 * cos.rows * cos.cols, [&](Size begin, Size end, Arena& own) {
    fill_rope_table(rope, stride, places.values, {begin, end}, cos, table.sin.host(), own);
  });
}

void CpuBackend::rotate(Tensor x, const RopeTable& table) {
  const FloatView values = x.host();
  const FloatView cos = table.cos.host();
  const FloatView sin = table.sin.host();
  const Size heads = x.rows / cos.rows;
  const auto rotate_one = table.interleaved ? rotate_row<true> : rotate_row<false>;
  for_rows(cos.rows, 4 * heads * table.width(), [&](Size row) {
    for (Size head = 0; head < heads; ++head) {
      rotate_one(values.row(row * heads + head), cos.row(row), sin.row(row), cos.cols, table.scale,
                 table.direction * table.scale);
    }
  });
}

void CpuBackend::rotate_backward(Tensor x, const RopeTable& table) {
  rotate(x, table.inverse());
  rotate(x.gradient(), table.backwards());
}

}  // namespace kogia
