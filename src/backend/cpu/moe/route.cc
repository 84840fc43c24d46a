#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/cpu/cpu_backend.h"
#include "tensor/numbers.h"

namespace kogia {
namespace {

void score_experts(const Kernels& kernels, RouterScore kind, const float* logits,
                   std::span<float> scores) {
  const float log_total =
      kind == RouterScore::softmax ? kernels.log_sum_exp(logits, std::ssize(scores)) : 0;
  std::transform(logits, logits + scores.size(), scores.begin(), [&](float z) {
    if (kind == RouterScore::softmax) return std::exp(z - log_total);
    if (kind == RouterScore::sigmoid) return 1 / (1 + std::exp(-z));
    return std::sqrt(z > 20 ? z : std::log1p(std::exp(z)));
  });
}

// The indices of the `count` highest merits, best first.
std::span<std::int32_t> best_of(std::span<const float> merits, Size count, Arena& arena) {
  const auto order = arena.array<std::int32_t>(std::ssize(merits));
  std::iota(order.begin(), order.end(), 0);
  std::partial_sort(order.begin(), order.begin() + count, order.end(), [&](int a, int b) {
    return merits[a] > merits[b] || (merits[a] == merits[b] && a < b);
  });
  return order.first(count);
}

void mask_losing_groups(std::span<float> merits, const RouterConfig& config, Arena& arena) {
  const Size size = config.experts / config.groups;
  const auto group_merits = arena.zeros(1, config.groups);
  for (Size group = 0; group < config.groups; ++group) {
    const auto members = merits.subspan(group * size, size);
    for (const auto best : best_of(members, config.group_best, arena)) {
      group_merits.data[group] += members[best];
    }
  }
  const auto order = best_of({group_merits.data, group_merits.row(1)}, config.groups, arena);
  for (const auto group : order.subspan(config.chosen_groups)) {
    std::ranges::fill(merits.subspan(group * size, size), -INFINITY);
  }
}

// Turns the scores' gradients into the logits', and adds them.
void score_backward(RouterScore kind, const float* logits, const float* scores,
                    const float* dscores, Size experts, float* dlogits) {
  const float mean = std::inner_product(scores, scores + experts, dscores, 0.0F);
  for (Size e = 0; e < experts; ++e) {
    if (kind == RouterScore::softmax) {
      dlogits[e] += scores[e] * (dscores[e] - mean);
    } else if (kind == RouterScore::sigmoid) {
      dlogits[e] += dscores[e] * scores[e] * (1 - scores[e]);
    } else if (scores[e] > 0) {
      dlogits[e] += dscores[e] / (2 * scores[e] * (1 + std::exp(-logits[e])));
    }
  }
}

float weight_divisor(const float* scores, std::span<const std::int32_t> experts, bool normalised) {
  float total = 0;
  for (const auto expert : experts) total += scores[expert];
  return normalised ? total + 1e-20F : 1;
}

void weights_backward(FloatView scores, const Routes& routes, const RouterConfig& config) {
  for (Size t = 0; t < scores.rows; ++t) {
    const std::span experts(routes.experts.host<std::int32_t>().row(t), config.chosen);
    const float* const weights = routes.weights.host().row(t);
    const float* const dweights = routes.weights.host().grad_row(t);
    const float mean = config.normalised
                           ? std::inner_product(weights, weights + config.chosen, dweights, 0.0F)
                           : 0;
    const float divisor = weight_divisor(scores.row(t), experts, config.normalised);
    for (Size i = 0; i < config.chosen; ++i) {
      scores.grad_row(t)[experts[i]] += (config.scale * dweights[i] - mean) / divisor;
    }
  }
}

// Σₑ fₑ · Pₑ for one sequence, times its length. fₑ is expert e's share of the top scores, 1 if
// even, and Pₑ its mean share of the scores.
double sequence_imbalance(FloatView scores, Size chosen, float weight, Arena& arena) {
  const FloatView shares = arena.zeros(1, scores.cols);
  const float one = static_cast<float>(scores.cols) / static_cast<float>(chosen * scores.rows);
  for (Size t = 0; t < scores.rows; ++t) {
    const Arena::Scope scope(arena);
    if (!all_finite(scores.row(t), scores.cols)) return NAN;
    for (const auto e : best_of({scores.row(t), scores.row(t + 1)}, chosen, arena))
      shares.data[e] += one;
  }
  double loss = 0;
  for (Size t = 0; t < scores.rows; ++t) {
    const float total = std::accumulate(scores.row(t), scores.row(t + 1), 1e-20F);
    const float mean =
        std::inner_product(scores.row(t), scores.row(t + 1), shares.data, 0.0F) / total;
    loss += mean;
    for (Size e = 0; e < scores.cols && scores.grad != nullptr; ++e) {
      scores.grad_row(t)[e] += weight * (shares.data[e] - mean) / total;
    }
  }
  return loss;
}

// A score whose merit is NaN is chosen and becomes NaN, so that it reaches the logits.
void choose_by_merit(const Router& router, float* scores, std::span<std::int32_t> experts,
                     Arena& arena) {
  const RouterConfig& config = router.config;
  const Arena::Scope scope(arena);
  const float* const bias = router.bias.host().data;
  const auto merits = arena.array<float>(config.experts);
  for (Size e = 0; e < config.experts; ++e) {
    const float merit = scores[e] + (bias != nullptr ? bias[e] : 0);
    if (std::isnan(merit)) scores[e] = merit;
    merits[e] = std::isnan(merit) ? INFINITY : merit;
  }
  if (config.chosen_groups < config.groups) mask_losing_groups(merits, config, arena);
  std::ranges::copy(best_of(merits, config.chosen, arena), experts.begin());
}

void choose_by_id(const Weight& table, TokenId id, Size count, std::span<std::int32_t> experts) {
  for (Size i = 0; i < std::ssize(experts); ++i) {
    experts[i] = static_cast<std::int32_t>(std::clamp<Size>(table.integer(id, i), 0, count - 1));
  }
}

}  // namespace

void CpuBackend::route(const RouteJob& job) {
  const Arena::Scope scope(arena());
  const RouterConfig& config = job.router.config;
  const FloatView logits = job.logits.host();
  const FloatView all = (job.scores.empty() ? tensor(logits.rows, logits.cols) : job.scores).host();
  for_runs(logits.rows, 50 * logits.rows * logits.cols, [&](Size begin, Size end, Arena& own) {
    for (Size t = begin; t < end; ++t) {
      float* const scores = all.row(t);
      score_experts(kernels, config.score, logits.row(t), std::span(scores, logits.cols));
      const std::span experts(job.routes.experts.host<std::int32_t>().row(t), config.chosen);
      if (!job.given.empty()) {
        std::copy_n(job.given.host<std::int32_t>().row(t), config.chosen, experts.begin());
      } else if (job.router.table) {
        choose_by_id(*job.router.table, job.ids.values[t], config.experts, experts);
      } else {
        choose_by_merit(job.router, scores, experts, own);
      }
      std::ranges::sort(experts);
      const float divisor = weight_divisor(scores, experts, config.normalised);
      std::ranges::transform(experts, job.routes.weights.host().row(t),
                             [&](auto expert) { return scores[expert] / divisor * config.scale; });
    }
  });
}

void CpuBackend::route_backward(const RouteJob& job) {
  const FloatView logits = job.logits.host();
  const FloatView scores = job.scores.host();
  weights_backward(scores, job.routes, job.router.config);
  for_rows(logits.rows, 50 * logits.cols, [&](Size t) {
    score_backward(job.router.config.score, logits.row(t), scores.row(t), scores.grad_row(t),
                   logits.cols, logits.grad_row(t));
  });
}

void CpuBackend::balance_loss(const StepPlan& plan, const RouteJob& job,
                              const TrainContext& context) {
  for (Size first = 0; const Segment& segment : plan.segments()) {
    context.measurements->balance_loss +=
        context.token_share *
        sequence_imbalance(job.scores.host().row_range(first, segment.length()),
                           job.router.config.chosen, context.token_share * context.balance_weight,
                           arena());
    first += segment.length();
  }
}

}  // namespace kogia
