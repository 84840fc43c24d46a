#include "ops/hyper.h"

#include <algorithm>
#include <cmath>

#include "ops/elementwise.h"

namespace kogia {
namespace {

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

// Divides each row (steps n, 1) or column (steps 1, n) by its sum.
void normalize_lines(float* matrix, Size n, Size line_step, Size value_step, float epsilon) {
  for (Size line = 0; line < n; ++line) {
    float* const values = matrix + line * line_step;
    float sum = 0;
    for (Size i = 0; i < n; ++i) sum += values[i * value_step];
    for (Size i = 0; i < n; ++i) values[i * value_step] /= sum + epsilon;
  }
}

// This need not converge, so the number and order of the steps are part of the model.
void sinkhorn(float* matrix, const HyperConfig& config) {
  const Size n = config.streams;
  for (float* row = matrix; row < matrix + n * n; row += n) {
    const float peak = *std::max_element(row, row + n);
    for (Size j = 0; j < n; ++j) row[j] = std::exp(row[j] - peak);
  }
  normalize_lines(matrix, n, n, 1, 0);
  for (Size i = 0; i < n * n; ++i) matrix[i] += config.epsilon;
  normalize_lines(matrix, n, 1, n, config.epsilon);
  for (Size round = 1; round < config.sinkhorn_rounds; ++round) {
    normalize_lines(matrix, n, n, 1, config.epsilon);
    normalize_lines(matrix, n, 1, n, config.epsilon);
  }
}

}  // namespace

Mixing mixing(Pass& pass, Tensor streams, const Mixer& mixer) {
  const Size n = mixer.config.streams;
  const Tensor all = matmul(pass, streams, mixer.project);
  pass.for_rows(all.rows, streams.cols + 200 * all.cols, [&](Size t) {
    // The streams' norm has no weight, so it can follow the product and save a copy of them.
    const float factor =
        inverse_rms(pass.kernels(), streams.row(t), streams.cols, mixer.norm_epsilon);
    float* const u = all.row(t);
    for (Size i = 0; i < all.cols; ++i) {
      u[i] = u[i] * factor * mixer.scale.data[std::min<Size>(i / n, 2)] + mixer.base.data[i];
    }
    for (Size i = 0; i < n; ++i) u[i] = sigmoid(u[i]) + mixer.config.epsilon;
    if (all.cols == n) return;
    for (Size i = n; i < 2 * n; ++i) u[i] = 2 * sigmoid(u[i]);
    sinkhorn(u + 2 * n, mixer.config);
  });
  if (all.cols == n) return {all, {}, {}};
  return {all.first_cols(n), all.first_cols(2 * n).last_cols(n), all.last_cols(n * n)};
}

Tensor read_streams(Pass& pass, Tensor streams, Tensor pre) {
  const Tensor out = pass.tensor(streams.rows, streams.cols / pre.cols);
  pass.for_runs(out.rows, streams.rows * streams.cols, [&](Size begin, Size end, Arena& scratch) {
    const auto terms = scratch.array<const float*>(pre.cols);
    for (Size t = begin; t < end; ++t) {
      for (Size i = 0; i < pre.cols; ++i) terms[i] = streams.row(t) + i * out.cols;
      pass.kernels().combine(terms.data(), pre.row(t), pre.cols, out.cols, out.row(t));
    }
  });
  return out;
}

Tensor write_streams(Pass& pass, Tensor streams, Tensor y, const Mixing& mixing) {
  const Size n = mixing.post.cols;
  pass.for_runs(y.rows, streams.rows * streams.cols * n, [&](Size begin, Size end, Arena& scratch) {
    const Tensor old = scratch.matrix(n, y.cols);
    const auto terms = scratch.array<const float*>(n + 1);
    const auto factors = scratch.array<float>(n + 1);
    for (Size i = 0; i < n; ++i) terms[i] = old.row(i);
    for (Size t = begin; t < end; ++t) {
      std::copy_n(streams.row(t), streams.cols, old.data);
      terms[n] = y.row(t);
      for (Size j = 0; j < n; ++j) {
        for (Size i = 0; i < n; ++i) factors[i] = mixing.matrix.row(t)[i * n + j];
        factors[n] = mixing.post.row(t)[j];
        pass.kernels().combine(terms.data(), factors.data(), n + 1, y.cols,
                               streams.row(t) + j * y.cols);
      }
    }
  });
  return streams;
}

}  // namespace kogia
