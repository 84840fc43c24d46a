#include "ops/elementwise.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

namespace kogia {

Tensor embed(Pass& pass, const Weight& table, Size copies) {
  const Tensor out = pass.tensor(std::ssize(pass.ids()), copies * table.cols);
  pass.for_rows(out.rows, out.cols, [&](Size t) {
    for (Size copy = 0; copy < copies; ++copy) {
      pass.kernels().decode(table, pass.ids()[t], 0, table.cols, out.row(t) + copy * table.cols);
    }
  });
  return out;
}

float inverse_rms(const Kernels& kernels, const float* x, Size count, float epsilon) {
  const float squares = kernels.dot(x, x, count);
  // An overflow must not pass for a row of zeros.
  return std::isinf(squares) ? NAN : 1 / std::sqrt(squares / static_cast<float>(count) + epsilon);
}

Tensor norm(Pass& pass, Tensor x, const Norm& norm) {
  const Tensor out = pass.tensor(x.rows, x.cols);
  pass.for_rows(x.rows, x.cols, [&](Size t) {
    const float* row = x.row(t);
    if (!norm.bias.empty()) {
      const auto mean =
          static_cast<float>(std::accumulate(row, row + x.cols, 0.0) / static_cast<double>(x.cols));
      std::transform(row, row + x.cols, out.row(t), [mean](float value) { return value - mean; });
      row = out.row(t);
    }
    pass.kernels().scale(row, inverse_rms(pass.kernels(), row, x.cols, norm.epsilon),
                         norm.weight.data, x.cols, out.row(t));
  });
  return norm.bias.empty() ? out : add(pass, out, {norm.bias.data, x.rows, x.cols, 0});
}

Tensor rms(Pass& pass, Tensor x, float epsilon) {
  pass.for_rows(x.rows, x.cols, [&](Size t) {
    pass.kernels().scale(x.row(t), inverse_rms(pass.kernels(), x.row(t), x.cols, epsilon), nullptr,
                         x.cols, x.row(t));
  });
  return x;
}

Tensor add(Pass& pass, Tensor x, Tensor y) {
  pass.for_rows(x.rows, x.cols, [&](Size t) {
    const std::array<const float*, 2> terms = {x.row(t), y.row(t)};
    pass.kernels().combine(terms.data(), std::array{1.0F, 1.0F}.data(), 2, x.cols, x.row(t));
  });
  return x;
}

Tensor swiglu(Pass& pass, Tensor gate, Tensor up, float limit) {
  pass.for_rows(gate.rows, 4 * gate.cols, [&](Size t) {
    pass.kernels().swiglu(gate.row(t), up.row(t), limit > 0 ? limit : INFINITY, gate.cols,
                          gate.row(t));
  });
  return gate;
}

Tensor concat(Pass& pass, Tensor a, Tensor b) {
  const Tensor out = pass.tensor(a.rows, a.cols + b.cols);
  pass.for_rows(out.rows, out.cols, [&](Size t) {
    std::copy_n(b.row(t), b.cols, std::copy_n(a.row(t), a.cols, out.row(t)));
  });
  return out;
}

bool all_finite(const float* values, Size count) {
  std::int32_t largest = 0;  // on the bits, so that the loop is vectorised
  for (Size i = 0; i < count; ++i) {
    largest = std::max(largest, std::bit_cast<std::int32_t>(values[i]) & 0x7FFFFFFF);
  }
  return std::isfinite(std::bit_cast<float>(largest));
}

Tensor log_probability(Pass& pass, Tensor logits, std::span<const TokenId> targets) {
  const Tensor out = pass.tensor(logits.rows, 1);
  pass.for_rows(logits.rows, 4 * logits.cols, [&](Size t) {
    const float* const row = logits.row(t);
    out.data[t] = all_finite(row, logits.cols)
                      ? row[targets[t]] - pass.kernels().log_sum_exp(row, logits.cols)
                      : NAN;
  });
  return out;
}

}  // namespace kogia
