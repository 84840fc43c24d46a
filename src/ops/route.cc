#include "ops/route.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/gpu_ops.h"
#include "ops/loss.h"
#include "ops/observer.h"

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

// Every expert's score for each token.
Tensor score(Pass& pass, Tensor logits, RouterScore kind) {
  const Tensor scores = pass.tensor(logits.rows, logits.cols);
  pass.for_rows(logits.rows, 50 * logits.cols, [&](Size t) {
    score_experts(pass.kernels(), kind, logits.row(t), {scores.row(t), scores.row(t + 1)});
  });
  pass.record([&pass, logits, scores, kind] {
    pass.for_rows(logits.rows, 50 * logits.cols, [&](Size t) {
      score_backward(kind, logits.row(t), scores.row(t), scores.grad_row(t), logits.cols,
                     logits.grad_row(t));
    });
  });
  return scores;
}

float weight_divisor(const float* scores, std::span<const std::int32_t> experts, bool normalised) {
  float total = 0;
  for (const auto expert : experts) total += scores[expert];
  return normalised ? total + 1e-20F : 1;
}

void weights_backward(Tensor scores, const Routes& routes, const RouterConfig& config) {
  for (Size t = 0; t < scores.rows; ++t) {
    const std::span experts(routes.experts.row(t), config.chosen);
    const float* const weights = routes.weights.row(t);
    const float* const dweights = routes.weights.grad_row(t);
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
double balance_loss(Tensor scores, Size chosen, float weight, Arena& arena) {
  const Tensor shares = arena.zeros(1, scores.cols);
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

void add_balance_loss(Pass& pass, Tensor scores, Size chosen) {
  const TrainContext& train_context = *pass.train_context();
  for (Size first = 0; const Segment& segment : pass.segments()) {
    train_context.measurements->balance_loss +=
        train_context.token_share *
        balance_loss(scores.row_range(first, segment.length), chosen,
                     train_context.token_share * train_context.balance_weight, pass.arena());
    first += segment.length;
  }
}

// choose(token, experts, arena) fills in one token's experts.
template <class Choose>
Routes route_with(Pass& pass, Tensor scores, Tensor bias, const RouterConfig& config, Size layer,
                  const Choose& choose) {
  const Routes routes{pass.arena().matrix<std::int32_t>(scores.rows, config.chosen),
                      pass.tensor(scores.rows, config.chosen)};
  pass.for_runs(scores.rows, 50 * scores.rows * scores.cols,
                [&](Size begin, Size end, Arena& arena) {
                  for (Size t = begin; t < end; ++t) {
                    const Arena::Scope scope(arena);
                    const std::span experts(routes.experts.row(t), config.chosen);
                    choose(t, experts, arena);
                    std::ranges::sort(experts);
                    const float divisor = weight_divisor(scores.row(t), experts, config.normalised);
                    std::ranges::transform(experts, routes.weights.row(t), [&](auto expert) {
                      return scores.row(t)[expert] / divisor * config.scale;
                    });
                  }
                });
  if (Observer* const observer = pass.observer()) {
    observer->routed(scores, bias, routes.experts, routes.weights);
  }
  pass.record([scores, routes, config] { weights_backward(scores, routes, config); });
  pass.record_loss([&pass, experts = routes.experts, count = config.experts, layer] {
    std::vector<Size>& load = pass.train_context()->measurements->expert_load[layer];
    load.resize(count);
    for (const auto expert : std::span(experts.data, experts.rows * experts.cols)) ++load[expert];
  });
  return routes;
}

}  // namespace

Routes route(Pass& pass, Tensor logits, const RouterConfig& config, Tensor bias, Size layer) {
  const auto timed = pass.timed("route");
  if (pass.gpu() != nullptr) return on_gpu::route(pass, logits, config, bias, nullptr);
  const Tensor scores = score(pass, logits, config.score);
  pass.record_loss(
      [&pass, scores, chosen = config.chosen] { add_balance_loss(pass, scores, chosen); });
  return route_with(pass, scores, bias, config, layer, [&](Size t, auto experts, Arena& arena) {
    const auto merits = arena.array<float>(config.experts);
    for (Size e = 0; e < config.experts; ++e) {
      const float merit = scores.row(t)[e] + (bias.empty() ? 0 : bias.data[e]);
      if (std::isnan(merit)) scores.row(t)[e] = merit;  // chosen, so that it reaches the logits
      merits[e] = std::isnan(merit) ? INFINITY : merit;
    }
    if (config.chosen_groups < config.groups) mask_losing_groups(merits, config, arena);
    std::ranges::copy(best_of(merits, config.chosen, arena), experts.begin());
  });
}

std::int32_t hashed_expert(const Weight& table, TokenId id, Size index,
                           const RouterConfig& config) {
  return static_cast<std::int32_t>(
      std::clamp<Size>(table.integer(id, index), 0, config.experts - 1));
}

Routes route_by_id(Pass& pass, Tensor logits, const RouterConfig& config, const Weight& table,
                   Size layer) {
  const auto timed = pass.timed("route");
  if (pass.gpu() != nullptr) return on_gpu::route(pass, logits, config, {}, &table);
  const Tensor scores = score(pass, logits, config.score);
  return route_with(pass, scores, {}, config, layer, [&](Size t, auto experts, Arena& /*arena*/) {
    for (Size i = 0; i < config.chosen; ++i) {
      experts[i] = hashed_expert(table, pass.ids()[t], i, config);
    }
  });
}

}  // namespace kogia
