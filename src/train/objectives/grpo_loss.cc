#include "train/objectives/grpo_loss.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kogia {

std::vector<double> group_advantages(std::span<const double> rewards, const GrpoRecipe& recipe) {
  const auto count = static_cast<double>(rewards.size());
  // Measured from the first, equal rewards give exactly 0.
  std::vector<double> advantages(rewards.begin(), rewards.end());
  for (double& advantage : advantages) advantage -= rewards[0];
  const double mean = std::accumulate(advantages.begin(), advantages.end(), 0.0) / count;
  for (double& advantage : advantages) advantage -= mean;
  if (recipe.variant == GrpoVariant::v32) return advantages;
  const double deviation =
      std::sqrt(std::inner_product(advantages.begin(), advantages.end(), advantages.begin(), 0.0) /
                (count - 1));
  for (double& advantage : advantages) advantage /= deviation + 1e-4;  // as in TRL
  return advantages;
}

GrpoTerms weigh_answer(std::span<float> weights, const AnswerLosses& losses, double advantage,
                       double share, const GrpoRecipe& recipe) {
  const auto log_over = [&](std::span<const float> other, std::size_t t) {  // ln(π / other)
    return other.empty() ? 0.0 : double{other[t]} - losses.policy[t];
  };
  const bool is_v32 = recipe.variant == GrpoVariant::v32;
  double tokens = 0;
  double drift = 0;
  for (std::size_t t = 0; t < weights.size(); ++t) {
    tokens += weights[t];
    drift -= log_over(losses.old, t);
  }
  const double kept = is_v32 && advantage < 0 && drift / tokens > recipe.delta ? 0 : advantage;
  GrpoTerms mean;
  for (std::size_t t = 0; t < weights.size(); ++t) {
    if (weights[t] == 0) continue;
    const double ratio = std::exp(log_over(losses.old, t));
    const double clipped = std::clamp(ratio, 1 - recipe.clip, 1 + recipe.clip);
    const double log_u = -log_over(losses.reference, t);
    const double k = (is_v32 ? ratio : 1) * (std::expm1(log_u) - log_u);
    const double k_slope = is_v32 ? -ratio * log_u : -std::expm1(log_u);  // in ln π
    const double gain_slope = ratio * kept <= clipped * kept ? ratio * kept : 0;
    mean.loss += (recipe.beta * k - std::min(ratio * kept, clipped * kept)) / tokens;
    mean.kl += k / tokens;
    weights[t] = static_cast<float>(share * (gain_slope - recipe.beta * k_slope) / tokens);
  }
  return mean;
}

}  // namespace kogia
