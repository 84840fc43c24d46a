#include "ops/route.h"

#include <algorithm>
#include <cmath>
#include <numeric>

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

// choose(token, scores, experts, arena) fills in one token's experts.
template <class Choose>
Routes route_with(Pass& pass, Tensor logits, const RouterConfig& config, const Choose& choose) {
  const Routes routes{pass.arena().matrix<std::int32_t>(logits.rows, config.chosen),
                      pass.tensor(logits.rows, config.chosen)};
  pass.for_runs(logits.rows, 100 * logits.rows * logits.cols,
                [&](Size begin, Size end, Arena& arena) {
                  for (Size t = begin; t < end; ++t) {
                    const Arena::Scope scope(arena);
                    const auto scores = arena.array<float>(config.experts);
                    score_experts(pass.kernels(), config.score, logits.row(t), scores);
                    const std::span experts(routes.experts.row(t), config.chosen);
                    choose(t, scores, experts, arena);
                    std::ranges::sort(experts);
                    float total = 0;
                    for (const auto expert : experts) total += scores[expert];
                    const float divisor = config.normalised ? total + 1e-20F : 1;
                    std::ranges::transform(experts, routes.weights.row(t), [&](auto expert) {
                      return scores[expert] / divisor * config.scale;
                    });
                  }
                });
  return routes;
}

}  // namespace

Routes route(Pass& pass, Tensor logits, const RouterConfig& config, Tensor bias) {
  return route_with(pass, logits, config, [&](Size, auto scores, auto experts, Arena& arena) {
    const auto merits = arena.array<float>(config.experts);
    for (Size e = 0; e < config.experts; ++e) {
      const float merit = scores[e] + (bias.empty() ? 0 : bias.data[e]);
      if (std::isnan(merit)) scores[e] = merit;  // chosen, so that it reaches the logits
      merits[e] = std::isnan(merit) ? INFINITY : merit;
    }
    if (config.chosen_groups < config.groups) mask_losing_groups(merits, config, arena);
    std::ranges::copy(best_of(merits, config.chosen, arena), experts.begin());
  });
}

Routes route_by_id(Pass& pass, Tensor logits, const RouterConfig& config, const Weight& table) {
  return route_with(pass, logits, config, [&](Size t, auto /*scores*/, auto experts, Arena&) {
    for (Size i = 0; i < config.chosen; ++i) {
      experts[i] = static_cast<std::int32_t>(table.integer(pass.ids()[t], i));
    }
  });
}

}  // namespace kogia
