#pragma once

// The search for a block's scales. Each lane of a vector works on another block, so no sum crosses
// lanes, and the code is the same on every processor.

#include <array>
#include <cmath>
#include <span>

#include "base/integers.h"

namespace kogia::search {

constexpr int lanes = 4;
using Lanes = float __attribute__((vector_size(lanes * sizeof(float))));

inline Lanes all(float value) { return Lanes{} + value; }
inline Lanes lesser(Lanes a, Lanes b) { return a < b ? a : b; }
inline Lanes greater(Lanes a, Lanes b) { return a > b ? a : b; }
inline Lanes magnitude(Lanes x) { return greater(x, -x); }
// 0 for a scale so small that its inverse could overflow. Float16 has no such scales.
inline Lanes inverse(Lanes x) { return magnitude(x) > 1e-18F ? 1 / x : Lanes{}; }
inline double total(Lanes x) { return double{x[0]} + x[1] + x[2] + x[3]; }

// To the nearest multiple of `step`, a power of two: the sum has no bits for anything finer.
inline Lanes rounded(Lanes x, Lanes step = all(1)) {
  const Lanes large = step * 0x1.8p23F;
  return x + large - large;
}

// The whole numbers that a format has for codes or for scales.
struct Levels {
  float least;
  float most;

  [[nodiscard]] Lanes nearest(Lanes x) const {
    return rounded(lesser(greater(x, all(least)), all(most)));
  }
};

// value = scale · code − offset
struct Grid {
  Lanes scale{};
  Lanes offset{};
};

// Of the grids offered so far, each lane's best.
struct Best {
  Grid grid;
  Lanes error = all(INFINITY);

  void offer(const Grid& other, Lanes other_error) {
    const auto better = other_error < error;
    grid = {better ? other.scale : grid.scale, better ? other.offset : grid.offset};
    error = better ? other_error : error;
  }
};

// Four consecutive blocks of `Count` values. Those past the end of `values` are zeros.
template <int Count>
struct Blocks {
  static constexpr Size size = Size{Count} * lanes;

  std::array<Lanes, Count> x{};
  Lanes low{};  // this and `high` take in 0
  Lanes high{};

  explicit Blocks(std::span<const float> values) {
    for (int lane = 0; lane < lanes && lane * Count < std::ssize(values); ++lane) {
      for (int i = 0; i < Count; ++i) x[i][lane] = values[lane * Count + i];
    }
    for (const Lanes value : x) {
      low = lesser(low, value);
      high = greater(high, value);
    }
  }

  // A search cannot start from a range that overflows a float.
  [[nodiscard]] bool has_finite_range() const { return std::isfinite(total(high - low)); }
  // The value of the largest magnitude, with its sign.
  [[nodiscard]] Lanes peak() const { return high > -low ? high : low; }

  [[nodiscard]] std::array<Lanes, Count> codes(const Grid& grid, Levels levels) const {
    const Lanes factor = inverse(grid.scale);
    std::array<Lanes, Count> result;
    for (int i = 0; i < Count; ++i) result[i] = levels.nearest((x[i] + grid.offset) * factor);
    return result;
  }

  [[nodiscard]] Lanes error(const Grid& grid, Levels levels) const {
    const Lanes factor = inverse(grid.scale);
    Lanes sum{};
    for (const Lanes value : x) {
      const Lanes shifted = value + grid.offset;
      const Lanes miss = shifted - levels.nearest(shifted * factor) * grid.scale;
      sum += miss * miss;
    }
    return sum;
  }

  // Rounds to `trial`, and offers the grid that fits those codes best, by least squares. The error
  // offered leaves out Σ x², which is the same for all trials.
  template <bool WithOffset>
  void refit(const Grid& trial, Levels levels, Best& best) const {
    const Lanes factor = inverse(trial.scale);
    Lanes sum_x{}, sum_q{}, sum_qq{}, sum_xq{};
    for (const Lanes value : x) {
      const Lanes code = levels.nearest((WithOffset ? value + trial.offset : value) * factor);
      sum_x += value;
      sum_q += code;
      sum_qq += code * code;
      sum_xq += code * value;
    }
    Grid fit{sum_xq * inverse(sum_qq)};
    if constexpr (WithOffset) {
      constexpr auto count = static_cast<float>(Count);
      const Lanes slope =
          (count * sum_xq - sum_x * sum_q) * inverse(count * sum_qq - sum_q * sum_q);
      const Lanes offset = (slope * sum_q - sum_x) / count;
      // An offset is stored without a sign, so the best one may be none.
      fit = {offset > 0 ? slope : fit.scale, greater(offset, Lanes{})};
    }
    best.offer(fit, fit.offset * sum_x - fit.scale * sum_xq);
  }
};

}  // namespace kogia::search
