#pragma once

#include <limits>
// The operands of feed-forward networks, and the order in which routes visit the experts.

#include <array>
#include <optional>
#include <vector>

#include "backend/step_plan.h"

namespace kogia {

// SwiGLU's clamp as kernels take it. Ops take 0 for none.
inline float swiglu_limit(float limit) {
  return limit > 0 ? limit : std::numeric_limits<float>::infinity();
}

// down(swiglu(gate x, up x)).
struct Mlp {
  Linear gate, up, down;

  [[nodiscard]] bool is_adapted() const {
    return gate.weight.adapter != nullptr || up.weight.adapter != nullptr ||
           down.weight.adapter != nullptr;
  }
};

// The same without biases.
struct Expert {
  Weight gate, up, down;

  [[nodiscard]] std::array<const Weight*, 3> matrices() const { return {&gate, &up, &down}; }
  [[nodiscard]] bool is_adapted() const {
    return gate.adapter != nullptr || up.adapter != nullptr || down.adapter != nullptr;
  }
};

struct Router {
  RouterConfig config;
  Linear linear{};
  Tensor bias{};  // [1, experts] or empty: steers the choice, but not the weights
  // [vocabulary, chosen]: if there is one, a token's id decides its experts. Its entries are
  // clamped to the experts' range, since the file may have changed since it was checked.
  std::optional<Weight> table{};
};

struct Moe {
  Router router;
  std::vector<Expert> experts;
  std::optional<Mlp> shared;
  float limit = 0;  // of SwiGLU
  Size layer = 0;   // that training counts its routes under
};

struct Routes {
  Tensor experts;  // [tokens, chosen] of int32, in rising order
  Tensor weights;  // [tokens, chosen]
};

struct RouteJob {
  const Router& router;
  PlanTable<TokenId> ids;
  Tensor logits;
  Routes routes;
  Tensor scores{};  // gets every expert's, if they will be wanted
  Tensor given{};   // as StepPlan::given_routes
};

// out = Σ weight · expert(x) over each token's routes, added in their order. It may be x.
struct ExpertsJob {
  Tensor x;
  Routes routes;
  std::span<const Expert> experts;
  float limit = 0;
  Tensor out;
};

// One slot for each route, with each expert's slots together. All are on the host.
struct Slots {
  std::span<std::int32_t> ends;  // [experts], of their slots
  IndexView of_routes;           // [tokens, chosen]
  IndexView tokens;              // [slots, 1]

  [[nodiscard]] Interval of(Size expert) const {
    return {expert > 0 ? ends[expert - 1] : 0, ends[expert]};
  }
};

Slots assign_slots(Arena& arena, IndexView chosen, Size experts);

}  // namespace kogia
