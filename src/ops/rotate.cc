#include "ops/rotate.h"

#include <cmath>

namespace kogia {
namespace {

template <bool interleaved>
void rotate_row(float* x, const float* cos, const float* sin, Size pairs, float direction) {
  for (Size i = 0; i < pairs; ++i) {
    float& a = x[interleaved ? 2 * i : i];
    float& b = x[interleaved ? 2 * i + 1 : i + pairs];
    const float turned = a * cos[i] - b * (direction * sin[i]);
    b = a * (direction * sin[i]) + b * cos[i];
    a = turned;
  }
}

}  // namespace

Turns turns(Pass& pass, const Rope& rope, Size stride) {
  const std::span<const Place> places = pass.blocks(stride);
  const Size pairs = rope.width() / 2;
  const Turns result{pass.tensor(std::ssize(places), pairs), pass.tensor(std::ssize(places), pairs),
                     rope.interleaved};
  pass.for_rows(std::ssize(places), 100 * pairs, [&](Size row) {
    for (Size i = 0; i < pairs; ++i) {
      // In double precision: at a million positions, a float32 angle is off by up to 0.03.
      const double angle = static_cast<double>(places[row].index * stride) * rope.frequencies[i];
      result.cos.row(row)[i] = static_cast<float>(std::cos(angle) * rope.amplitude);
      result.sin.row(row)[i] = static_cast<float>(std::sin(angle) * rope.amplitude);
    }
  });
  return result;
}

Tensor rotate_first(Pass& pass, Tensor x, const Turns& turns) {
  if (x.rows == 0) return x;
  const Size heads = x.rows / turns.cos.rows;
  const auto rotate = turns.interleaved ? rotate_row<true> : rotate_row<false>;
  pass.for_rows(turns.cos.rows, 4 * heads * turns.width(), [&](Size row) {
    for (Size head = 0; head < heads; ++head) {
      rotate(x.row(row * heads + head), turns.cos.row(row), turns.sin.row(row), turns.cos.cols,
             turns.direction);
    }
  });
  return x;
}

Tensor rotate_last(Pass& pass, Tensor x, const Turns& turns) {
  rotate_first(pass, x.last_cols(turns.width()), turns);
  return x;
}

}  // namespace kogia
