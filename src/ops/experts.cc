#include "ops/experts.h"

#include <numeric>

#include "ops/elementwise.h"
#include "ops/matmul.h"

namespace kogia {
namespace {

// One slot for each route, with each expert's slots together.
struct Dispatch {
  std::span<std::int32_t> ends;    // [experts], of their slots
  std::span<std::int32_t> tokens;  // [slots]
  Indices slots;                   // like the routes
};

Dispatch dispatch(Arena& arena, Indices chosen, Size experts) {
  const Size routes = chosen.rows * chosen.cols;
  const Dispatch result{arena.array<std::int32_t>(experts), arena.array<std::int32_t>(routes),
                        arena.matrix<std::int32_t>(chosen.rows, chosen.cols)};
  std::ranges::fill(result.ends, 0);
  for (Size i = 0; i < routes; ++i) ++result.ends[chosen.data[i]];
  std::exclusive_scan(result.ends.begin(), result.ends.end(), result.ends.begin(), 0);
  for (Size i = 0; i < routes; ++i) {
    result.slots.data[i] = result.ends[chosen.data[i]]++;
    result.tokens[result.slots.data[i]] = static_cast<std::int32_t>(i / chosen.cols);
  }
  return result;
}

}  // namespace

Tensor run_experts(Pass& pass, Tensor x, const Routes& routes, std::span<const Expert> experts,
                   float limit) {
  const Tensor out = pass.tensor(x.rows, x.cols);
  const auto scope = pass.scope();
  const Dispatch sent = dispatch(pass.arena(), routes.experts, std::ssize(experts));
  const Size slots = std::ssize(sent.tokens);
  const Tensor gates = pass.tensor(slots, experts[0].gate.rows);
  const Tensor ups = pass.tensor(slots, gates.cols);
  const Tensor results = pass.tensor(slots, x.cols);

  const auto widening = pass.arena().array<Product>(2 * std::min(slots, std::ssize(experts)));
  const auto narrowing = pass.arena().array<Product>(std::ssize(widening) / 2);
  Size busy = 0;
  for (Size e = 0, first = 0; e < std::ssize(experts); first = sent.ends[e++]) {
    const Size count = sent.ends[e] - first;
    if (count == 0) continue;
    const Tensor gate = gates.row_range(first, count);
    widening[2 * busy] = {&experts[e].gate, 0, x, gate, &sent.tokens[first]};
    widening[2 * busy + 1] = {&experts[e].up, 0, x, ups.row_range(first, count),
                              &sent.tokens[first]};
    narrowing[busy++] = {&experts[e].down, 0, gate, results.row_range(first, count)};
  }
  multiply(pass, widening.first(2 * busy));
  swiglu(pass, gates, ups, limit);
  multiply(pass, narrowing.first(busy));

  pass.for_runs(x.rows, slots * x.cols, [&](Size begin, Size end, Arena& scratch) {
    const auto terms = scratch.array<const float*>(sent.slots.cols);
    for (Size t = begin; t < end; ++t) {
      for (Size i = 0; i < sent.slots.cols; ++i) terms[i] = results.row(sent.slots.row(t)[i]);
      pass.kernels().combine(terms.data(), routes.weights.row(t), sent.slots.cols, x.cols,
                             out.row(t));
    }
  });
  return out;
}

}  // namespace kogia
