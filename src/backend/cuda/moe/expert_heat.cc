#include "backend/cuda/moe/expert_heat.h"

namespace kogia::cuda {
namespace {

// The tokens that each count remembers.
constexpr float recent_tokens = 5;
constexpr float lasting_tokens = 100;
constexpr float usual_tokens = 10'000;

// Tiny counts become 0, since subnormal numbers are slow.
void count_token(std::span<float> counts, float tokens, std::span<const int> routes) {
  for (float& count : counts) count = count > 1e-20F ? count * (1 - 1 / tokens) : 0;
  for (const int expert : routes) counts[expert] += 1;
}

}  // namespace

void ExpertHeat::add_experts(Size count) {
  for (std::vector<float>* counts : {&recent_, &lasting_, &usual_})
    counts->resize(counts->size() + count);
}

void ExpertHeat::add_token(Interval layer, std::span<const int> routes) {
  const auto own = [&](std::span<float> all) {
    return all.subspan(layer.begin, layer.end - layer.begin);
  };
  count_token(own(recent_), recent_tokens, routes);
  count_token(own(lasting_), lasting_tokens, routes);
  count_token(own(usual_), usual_tokens, routes);
}

void ExpertHeat::start_from(std::span<const float> usual) {
  for (std::size_t i = 0; i < usual_.size(); ++i) {
    usual_[i] = usual[i];
    lasting_[i] = usual[i] * (lasting_tokens / usual_tokens);
  }
}

}  // namespace kogia::cuda
