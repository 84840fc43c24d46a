#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/cpu/cpu_backend.h"
#include "tensor/numbers.h"

namespace kogia {

std::span<const float> CpuBackend::log_probabilities(FloatView logits,
                                                     std::span<const TokenId> targets) {
  const auto out = arena().array<float>(logits.rows);
  for_rows(logits.rows, 4 * logits.cols, [&](Size t) {
    const float* const row = logits.row(t);
    out[t] = all_finite(row, logits.cols) ? row[targets[t]] - kernels.log_sum_exp(row, logits.cols)
                                          : NAN;
  });
  return out;
}

void CpuBackend::token_loss(const TokenLossJob& job) {
  const FloatView z = job.logits.host();
  const FloatView teacher = job.teacher_logits.host();
  for_runs(z.rows, 8 * z.rows * z.cols, [&](Size begin, Size end, Arena& own) {
    float* const p = own.array<float>(z.cols).data();
    float* const log_ratios = own.array<float>(z.cols).data();
    for (Size t = begin; t < end; ++t) {
      job.losses[t] = 0;
      const TokenId target = job.targets[t];
      if (target == no_target) continue;
      const float weight = job.weights[t];
      const float log_sum = kernels.log_sum_exp(z.row(t), z.cols);
      if (teacher.empty()) {
        job.losses[t] = log_sum - z.row(t)[target];
        if (z.grad == nullptr) continue;
        kernels.exp_shifted(z.row(t), log_sum, weight, z.cols, z.grad_row(t));
        z.grad_row(t)[target] -= weight;
        continue;
      }
      const float shift = log_sum - kernels.log_sum_exp(teacher.row(t), z.cols);
      for (Size i = 0; i < z.cols; ++i) log_ratios[i] = z.row(t)[i] - teacher.row(t)[i] - shift;
      kernels.exp_shifted(z.row(t), log_sum, 1, z.cols, p);
      const float kl = job.losses[t] = kernels.dot(p, log_ratios, z.cols);
      for (Size i = 0; i < z.cols && z.grad != nullptr; ++i)
        z.grad_row(t)[i] = weight * p[i] * (log_ratios[i] - kl);
    }
  });
}

void CpuBackend::draft_loss(const DraftLossJob& job, float weight, double& sum) {
  constexpr float of_target = DraftLossJob::of_target;
  constexpr float of_distance = DraftLossJob::of_distance;
  const FloatView z = job.logits.host();
  const FloatView confidence = job.confidence.host();
  const auto losses = arena().array<float>(z.rows);
  for_runs(z.rows, 16 * z.rows * z.cols, [&](Size begin, Size end, Arena& own) {
    float* const q = own.array<float>(z.cols).data();
    float* const p = own.array<float>(z.cols).data();
    const auto softmax = [&](const float* logits, float* out) {
      const float log_sum = kernels.log_sum_exp(logits, z.cols);
      kernels.exp_shifted(logits, log_sum, 1, z.cols, out);
      return log_sum;
    };
    for (Size t = begin; t < end; ++t) {
      losses[t] = 0;
      const TokenId target = job.targets[t];
      if (target == no_target) continue;
      const float surprise = softmax(z.row(t), q) - z.row(t)[target];
      softmax(job.model_logits.host().row(t), p);
      float* const above = p;  // the distance's slope in q
      float distance = 0;
      for (Size i = 0; i < z.cols; ++i) {
        distance += std::abs(q[i] - p[i]);
        above[i] = q[i] > p[i] ? 1 : -1;
      }
      const float accepted = std::clamp(1 - distance / 2, 0.0F, 1.0F);
      const float c = *confidence.row(t);
      const float softplus = std::max(c, 0.0F) + std::log1p(std::exp(-std::abs(c)));
      losses[t] =
          job.shares[t] * (of_target * surprise + of_distance * distance + softplus - accepted * c);
      if (z.grad == nullptr) continue;
      const float factor = weight * job.shares[t];
      const float mean = kernels.dot(q, above, z.cols);
      float* const dz = z.grad_row(t);
      for (Size i = 0; i < z.cols; ++i)
        dz[i] += factor * q[i] * (of_target + of_distance * (above[i] - mean));
      dz[target] -= factor * of_target;
      *confidence.grad_row(t) += factor * (std::exp(c - softplus) - accepted);
    }
  });
  sum += std::accumulate(losses.begin(), losses.end(), 0.0);
}

}  // namespace kogia
