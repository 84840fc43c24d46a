#include <algorithm>
#include <cmath>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/norm.h"
#include "backend/cpu/sinkhorn.h"

namespace kogia {
namespace {

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

// The residual's norm has no weight, so it can follow the projection as a factor, which saves a
// copy.
struct Coefficients {
  Coefficients(const MixingJob& job, float* factors_of_rows)
      : mixer(job.mixer),
        base(mixer.base.host()),
        scale(mixer.scale.host()),
        residual(job.residual.host()),
        projected(job.projected.host()),
        out(job.out.host()),
        factors(factors_of_rows) {}

  const Mixer& mixer;
  FloatView base, scale, residual, projected, out;
  float* factors;

  [[nodiscard]] Size row_cost() const { return residual.cols + 200 * out.cols; }
  [[nodiscard]] Size n() const { return mixer.config.streams; }
  [[nodiscard]] Size scale_of(Size i) const { return std::min<Size>(i / n(), 2); }
  [[nodiscard]] bool has_sinkhorn() const { return mixer.config.constrained && out.cols > n(); }

  [[nodiscard]] float feature(Size t, Size i) const {
    const float u = projected.row(t)[i] * factors[t];
    return mixer.config.constrained ? u : std::tanh(u);
  }
  void write_logits(Size t, float* logits) const {
    for (Size group = 0, i = 0; i < out.cols; ++group) {  // pre, post and the matrix
      for (const Size end = group < 2 ? i + n() : out.cols; i < end; ++i) {
        logits[i] = feature(t, i) * scale.data[group] + base.data[i];
      }
    }
  }

  void forward(const Kernels& kernels, Size begin, Size end, Arena& scratch) const {
    for (Size t = begin; t < end; ++t) {
      factors[t] = inverse_rms(kernels, residual.row(t), residual.cols, mixer.norm_epsilon);
      float* const row = out.row(t);
      write_logits(t, row);
      for (Size i = 0; i < std::min(out.cols, 2 * n()) && mixer.config.constrained; ++i) {
        row[i] = i < n() ? sigmoid(row[i]) + mixer.config.epsilon : 2 * sigmoid(row[i]);
      }
    }
    if (!has_sinkhorn()) return;
    sinkhorn(out.row_range(begin, end - begin).last_cols(n() * n()), mixer.config, scratch);
  }

  // `sums` is [base; scale]'s gradient.
  void backward(const Kernels& kernels, Size begin, Size end, float* sums, Arena& scratch) const {
    if (has_sinkhorn()) {
      FloatView logits = scratch.matrix(end - begin, out.cols);
      logits.grad = out.grad_row(begin);
      for (Size t = begin; t < end; ++t) write_logits(t, logits.row(t - begin));
      sinkhorn_backward(logits.last_cols(n() * n()), mixer.config, scratch);
    }
    for (Size t = begin; t < end; ++t) {
      float* const gradient = out.grad_row(t);  // becomes the projection's
      float dfactor = 0;
      for (Size i = 0; i < out.cols; ++i) {
        float d = gradient[i];
        if (mixer.config.constrained && i < 2 * n()) {
          const float gate = i < n() ? out.row(t)[i] - mixer.config.epsilon : out.row(t)[i] / 2;
          d *= gate * (1 - gate) * (i < n() ? 1.0F : 2.0F);
        }
        const Size group = scale_of(i);
        const float u = feature(t, i);
        sums[i] += d;
        sums[out.cols + group] += d * u;
        d *= scale.data[group] * (mixer.config.constrained ? 1 : 1 - u * u);
        dfactor += d * projected.row(t)[i];
        gradient[i] = d * factors[t];
      }
      const float slope = factors[t] * factors[t] * factors[t] / static_cast<float>(residual.cols);
      kernels.add_scaled(residual.row(t), -dfactor * slope, residual.cols, residual.grad_row(t));
    }
  }
};

}  // namespace

void CpuBackend::mixing(const MixingJob& job) {
  const Arena::Scope scope(arena());
  const Size rows = job.out.rows;
  const Coefficients all(job, (job.factors.empty() ? tensor(rows, 1) : job.factors).host().data);
  for_runs(rows, rows * all.row_cost(),
           [&](Size begin, Size end, Arena& own) { all.forward(kernels, begin, end, own); });
}

void CpuBackend::mixing_backward(const MixingJob& job) {
  const Coefficients all(job, job.factors.host().data);
  const auto sums = sum_over_rows(all.out.rows, all.row_cost(), all.base.cols + all.scale.cols,
                                  [&](auto&&... block) { all.backward(kernels, block...); });
  if (all.base.grad != nullptr) kernels.add_scaled(sums.data(), 1, all.base.cols, all.base.grad);
  if (all.scale.grad == nullptr) return;
  kernels.add_scaled(&sums[all.base.cols], 1, all.scale.cols, all.scale.grad);
}

void CpuBackend::read_residual(Tensor residual, Tensor pre, Tensor out) {
  for_runs(out.rows, residual.rows * residual.cols, [&](Size begin, Size end, Arena& own) {
    const auto terms = own.array<const float*>(pre.cols);
    for (Size t = begin; t < end; ++t) {
      for (Size i = 0; i < pre.cols; ++i) terms[i] = residual.host().row(t) + i * out.cols;
      kernels.combine(terms.data(), pre.host().row(t), pre.cols, out.cols, out.host().row(t));
    }
  });
}

void CpuBackend::read_residual_backward(Tensor residual, Tensor pre, Tensor out) {
  const FloatView shares = pre.host();
  for_rows(out.rows, 2 * residual.cols, [&](Size t) {
    const float* const dout = out.host().grad_row(t);
    for (Size i = 0; i < pre.cols; ++i) {
      const FloatView stream = residual.host().col_range(i * out.cols, out.cols);
      shares.grad_row(t)[i] += kernels.dot(dout, stream.row(t), out.cols);
      kernels.add_scaled(dout, shares.row(t)[i], out.cols, stream.grad_row(t));
    }
  });
}

void CpuBackend::write_residual(Tensor residual, Tensor y, const Mixing& mixing, Tensor out) {
  const Size n = mixing.post.cols;
  const FloatView post = mixing.post.host();
  const FloatView matrix = mixing.matrix.host();
  for_runs(y.rows, residual.rows * residual.cols * n, [&](Size begin, Size end, Arena& own) {
    const FloatView old = own.matrix(n, y.cols);
    const auto terms = own.array<const float*>(n + 1);
    const auto factors = own.array<float>(n + 1);
    for (Size i = 0; i < n; ++i) terms[i] = old.row(i);
    for (Size t = begin; t < end; ++t) {
      std::copy_n(residual.host().row(t), residual.cols, old.data);
      terms[n] = y.host().row(t);
      for (Size j = 0; j < n; ++j) {
        for (Size i = 0; i < n; ++i) factors[i] = matrix.row(t)[i * n + j];
        factors[n] = post.row(t)[j];
        kernels.combine(terms.data(), factors.data(), n + 1, y.cols,
                        out.host().row(t) + j * y.cols);
      }
    }
  });
}

void CpuBackend::write_residual_backward(Tensor residual, Tensor y, const Mixing& mixing) {
  const Size n = mixing.post.cols;
  const FloatView old = residual.host();
  const FloatView result = y.host();
  const FloatView post = mixing.post.host();
  const FloatView matrix = mixing.matrix.host();
  for_runs(y.rows, old.rows * old.cols * n, [&](Size begin, Size end, Arena& own) {
    const FloatView dnew = own.matrix(n, y.cols);
    const auto terms = own.array<const float*>(n);
    for (Size j = 0; j < n; ++j) terms[j] = dnew.row(j);
    for (Size t = begin; t < end; ++t) {
      std::copy_n(old.grad_row(t), old.cols, dnew.data);
      for (Size i = 0; i < n; ++i) {
        post.grad_row(t)[i] += kernels.dot(dnew.row(i), result.row(t), y.cols);
        kernels.add_scaled(dnew.row(i), post.row(t)[i], y.cols, result.grad_row(t));
        for (Size j = 0; j < n; ++j) {
          matrix.grad_row(t)[i * n + j] +=
              kernels.dot(dnew.row(j), old.row(t) + i * y.cols, y.cols);
        }
        kernels.combine(terms.data(), matrix.row(t) + i * n, n, y.cols,
                        old.grad_row(t) + i * y.cols);
      }
    }
  });
}

}  // namespace kogia
