#include "ops/moe/moe.h"

#include "ops/elementwise.h"
#include "ops/matmul/matmul.h"
#include "ops/moe/route.h"
#include "ops/parallel/expert_exchange.h"

namespace kogia {
namespace {

// The backend's own op neither records nor knows of adapters.
bool runs_as_products(const Pass& pass, std::span<const Expert> experts) {
  return pass.tape() != nullptr || std::ranges::any_of(experts, &Expert::is_adapted);
}

// Each row has one route, of weight 1.
void run_sorted_as_routes(Pass& pass, Tensor x, std::span<const Expert> experts,
                          const std::function<Interval(Size)>& rows_of, float limit,
                          Tensor results) {
  Backend& backend = pass.backend();
  const Size first = rows_of(0).begin;
  const Size count = rows_of(std::ssize(experts) - 1).end - first;
  const IndexView ids = pass.arena().matrix<std::int32_t>(count, 1);
  for (std::int32_t e = 0; e < std::ssize(experts); ++e) {
    std::fill(ids.row(rows_of(e).begin - first), ids.row(rows_of(e).end - first), e);
  }
  const FloatView ones = pass.arena().matrix(count, 1);
  std::fill_n(ones.data, count, 1.0F);
  const Routes routes{backend.table(Tensor::of(ids)), backend.table(Tensor::of(ones))};
  backend.run_experts(
      {x.row_range(first, count), routes, experts, limit, results.row_range(first, count)});
}

}  // namespace

Tensor mlp(Pass& pass, Tensor x, const Mlp& weights, float limit) {
  check_shapes("mlp", x.cols == weights.gate.weight.cols);
  if (pass.may_fuse() && !weights.is_adapted()) {
    if (const auto fused = pass.backend().fused_mlp(x, weights, limit)) return *fused;
  }
  const auto [gate, up] = matmul(pass, x, weights.gate, weights.up);
  return matmul(pass, swiglu(pass, gate, up, limit), weights.down);
}

Tensor moe(Pass& pass, Tensor x, const Moe& layer) {
  check_shapes("moe", x.cols == layer.router.linear.weight.cols && x.stride == x.cols);
  if (pass.may_fuse() && !(layer.shared && layer.shared->is_adapted())) {
    if (const auto fused = pass.backend().fused_moe(pass.plan(), x, layer)) return *fused;
  }
  Matmuls matmuls(pass);
  const Tensor gate = layer.shared ? matmuls(x, layer.shared->gate) : Tensor{};
  const Tensor up = layer.shared ? matmuls(x, layer.shared->up) : Tensor{};
  const Tensor logits = matmuls(x, layer.router.linear);
  matmuls.run();
  const Routes routes = route(pass, logits, layer.router, layer.layer);

  Tensor routed;
  Tensor shared;
  const auto run_shared = [&] {
    if (!layer.shared) return;
    shared = matmul(pass, swiglu(pass, gate, up, layer.limit), layer.shared->down);
  };
  if (pass.ep_group() != nullptr) {
    routed = exchange_with_experts(pass, x, routes, layer.experts, layer.limit, run_shared);
  } else {
    routed = run_experts(pass, x, routes, layer.experts, layer.limit);
    run_shared();
  }
  return layer.shared ? add(pass, routed, shared) : routed;
}

Tensor run_experts(Pass& pass, Tensor x, const Routes& routes, std::span<const Expert> experts,
                   float limit) {
  check_shapes("run_experts", routes.experts.rows == x.rows && x.cols == experts[0].gate.cols);
  const Tensor out = pass.tensor(x.rows, x.cols);
  const Pass::Scope scope(pass);
  const auto timed = pass.backend().timed("combine");
  if (!runs_as_products(pass, experts)) {
    pass.backend().run_experts({x, routes, experts, limit, out});
    return out;
  }
  if (Backward* const fusions = pass.training_fusions();
      fusions != nullptr && std::ranges::none_of(experts, &Expert::is_adapted)) {
    const ExpertsJob job{x, routes, experts, limit, out};
    pass.record([step = fusions->fused_experts(job)](Backward&) { step(); });
    return out;
  }
  const Slots slots = slots_of(pass, routes, std::ssize(experts));
  const Tensor sent = dispatch(pass, x, slots);
  const Tensor results = pass.tensor(sent.rows, sent.cols);
  run_sorted(
      pass, sent, experts, [&](Size e) { return slots.of(e); }, limit, results);
  combine(pass, results, slots, routes.weights, out);
  return out;
}

Slots slots_of(Pass& pass, const Routes& routes, Size experts) {
  return assign_slots(pass.arena(), pass.backend().to_host(routes.experts).host<std::int32_t>(),
                      experts);
}

Tensor dispatch(Pass& pass, Tensor x, const Slots& slots) {
  const Tensor sent = gather(pass, x, slots.tokens);
  pass.record([&pass, x, slots, sent](Backward& backward) {
    backward.dispatch_backward(x, pass.backend().table(Tensor::of(slots.of_routes)), sent);
  });
  return sent;
}

void run_sorted(Pass& pass, Tensor x, std::span<const Expert> experts,
                const std::function<Interval(Size)>& rows_of, float limit, Tensor results) {
  if (experts.empty()) return;
  const Pass::Scope scope(pass);
  if (!runs_as_products(pass, experts))
    return run_sorted_as_routes(pass, x, experts, rows_of, limit, results);
  const Size first = rows_of(0).begin;
  const Tensor gates =
      pass.tensor(rows_of(std::ssize(experts) - 1).end - first, experts[0].gate.rows);
  const Tensor ups = pass.tensor(gates.rows, gates.cols);
  const auto gate_up = pass.arena().array<Product>(2 * std::ssize(experts));
  const auto down = pass.arena().array<Product>(std::ssize(experts));
  // Calls visit(index among the experts that have rows, expert, its first row, their count).
  const auto for_busy = [&](const auto& visit) {
    Size busy = 0;
    for (Size e = 0; e < std::ssize(experts); ++e) {
      const auto [begin, end] = rows_of(e);
      if (begin < end) visit(busy++, experts[e], begin, end - begin);
    }
    return busy;
  };
  const Size busy = for_busy([&](Size i, const Expert& expert, Size row, Size count) {
    gate_up[2 * i] = {&expert.gate, x.row_range(row, count), gates.row_range(row - first, count)};
    gate_up[2 * i + 1] = {&expert.up, x.row_range(row, count), ups.row_range(row - first, count)};
  });
  matmul(pass, gate_up.first(2 * busy), "experts");
  const Tensor hidden = swiglu(pass, gates, ups, limit);
  for_busy([&](Size i, const Expert& expert, Size row, Size count) {
    down[i] = {&expert.down, hidden.row_range(row - first, count), results.row_range(row, count)};
  });
  matmul(pass, down.first(busy), "experts");
}

void combine(Pass& pass, Tensor results, const Slots& slots, Tensor weights, Tensor out) {
  const Tensor of_routes = pass.backend().table(Tensor::of(slots.of_routes));
  check_shapes("combine", same_shape(of_routes, weights) && out.rows == weights.rows &&
                              out.cols == results.cols);
  pass.backend().combine(results, of_routes, weights, out);
  pass.record(
      [=](Backward& backward) { backward.combine_backward(results, of_routes, weights, out); });
}

}  // namespace kogia
