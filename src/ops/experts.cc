#include "ops/experts.h"

#include "ops/expert_exchange.h"
#include "ops/expert_slots.h"
#include "ops/expert_waves.h"
#include "ops/gpu_ops.h"

namespace kogia {

Tensor run_experts(Pass& pass, Tensor x, const Routes& routes, std::span<const Expert> experts,
                   float limit) {
  if (pass.gpu() != nullptr) return on_gpu::run_experts(pass, x, routes, experts, limit);
  if (pass.ep_group() != nullptr) return exchange_with_experts(pass, x, routes, experts, limit);
  const Tensor out = pass.tensor(x.rows, x.cols);
  const auto scope = pass.scope();
  const auto timed = pass.timed("combine");
  const Slots slots = assign_slots(pass.arena(), routes.experts, std::ssize(experts));
  // Packing can pick rows, but training's products want them in place.
  const bool copies = experts[0].gate.grad != nullptr;
  const Tensor sent = copies ? dispatch(pass, x, slots.of_routes) : x;
  const Tensor results = pass.tensor(std::ssize(slots.tokens), x.cols);
  const auto shares = pass.arena().array<ExpertShare>(std::ssize(experts));
  for (Size e = 0, first = 0; e < std::ssize(experts); first = slots.ends[e++]) {
    shares[e] = {&experts[e], first, slots.ends[e] - first};
  }
  run_shares(pass, shares, sent, copies ? nullptr : slots.tokens.data(), limit, results);
  combine(pass, results, slots.of_routes, routes.weights, out);
  return out;
}

}  // namespace kogia
