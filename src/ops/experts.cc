#include "ops/experts.h"

#include <algorithm>
#include <numeric>

#include "ops/elementwise.h"
#include "ops/matmul.h"

namespace kogia {
namespace {

// One slot for each route, with each expert's slots together.
struct Slots {
  std::span<std::int32_t> ends;  // [experts], of their slots
  Indices of_routes;
};

Slots assign_slots(Arena& arena, Indices chosen, Size experts) {
  const Size routes = chosen.rows * chosen.cols;
  const Slots slots{arena.array<std::int32_t>(experts),
                    arena.matrix<std::int32_t>(chosen.rows, chosen.cols)};
  std::ranges::fill(slots.ends, 0);
  for (Size i = 0; i < routes; ++i) ++slots.ends[chosen.data[i]];
  std::exclusive_scan(slots.ends.begin(), slots.ends.end(), slots.ends.begin(), 0);
  for (Size i = 0; i < routes; ++i) slots.of_routes.data[i] = slots.ends[chosen.data[i]]++;
  return slots;
}

// Each token's row, in each of its slots.
Tensor dispatch(Pass& pass, Tensor x, Indices slots) {
  const Tensor sent = pass.tensor(slots.rows * slots.cols, x.cols);
  pass.for_rows(x.rows, slots.cols * x.cols, [&](Size t) {
    for (Size i = 0; i < slots.cols; ++i) std::copy_n(x.row(t), x.cols, sent.row(slots.row(t)[i]));
  });
  pass.record([&pass, x, slots, sent] {
    pass.for_rows(x.rows, slots.cols * x.cols, [&](Size t) {
      for (Size i = 0; i < slots.cols; ++i) {
        pass.kernels().add_scaled(sent.grad_row(slots.row(t)[i]), 1, x.cols, x.grad_row(t));
      }
    });
  });
  return sent;
}

// The weighted sum of each token's slots.
void combine(Pass& pass, Tensor results, Indices slots, Tensor weights, Tensor out) {
  pass.for_runs(out.rows, results.rows * out.cols, [&](Size begin, Size end, Arena& scratch) {
    const auto terms = scratch.array<const float*>(slots.cols);
    for (Size t = begin; t < end; ++t) {
      for (Size i = 0; i < slots.cols; ++i) terms[i] = results.row(slots.row(t)[i]);
      pass.kernels().combine(terms.data(), weights.row(t), slots.cols, out.cols, out.row(t));
    }
  });
  pass.record([&pass, results, slots, weights, out] {
    pass.for_rows(out.rows, 2 * slots.cols * out.cols, [&](Size t) {
      for (Size i = 0; i < slots.cols; ++i) {
        const Size slot = slots.row(t)[i];
        weights.grad_row(t)[i] += pass.kernels().dot(out.grad_row(t), results.row(slot), out.cols);
        pass.kernels().add_scaled(out.grad_row(t), weights.row(t)[i], out.cols,
                                  results.grad_row(slot));
      }
    });
  });
}

}  // namespace

Tensor run_experts(Pass& pass, Tensor x, const Routes& routes, std::span<const Expert> experts,
                   float limit) {
  const Tensor out = pass.tensor(x.rows, x.cols);
  const auto scope = pass.scope();
  const Slots slots = assign_slots(pass.arena(), routes.experts, std::ssize(experts));
  const Tensor sent = dispatch(pass, x, slots.of_routes);

  // Multiplies each busy expert's slots by its matrices, as one job.
  using Step = std::pair<Weight Expert::*, Tensor>;
  const auto multiply_all = [&](Tensor input, std::initializer_list<Step> steps) {
    const auto products =
        pass.arena().array<Product>(std::ssize(steps) * std::min(sent.rows, std::ssize(experts)));
    Size count = 0;
    for (Size e = 0, first = 0; e < std::ssize(experts); first = slots.ends[e++]) {
      const Size rows = slots.ends[e] - first;
      if (rows == 0) continue;
      for (const auto& [matrix, result] : steps) {
        products[count++] = {&(experts[e].*matrix), 0, input.row_range(first, rows),
                             result.row_range(first, rows)};
      }
    }
    multiply(pass, products.first(count));
  };
  const Tensor gates = pass.tensor(sent.rows, experts[0].gate.rows);
  const Tensor ups = pass.tensor(sent.rows, gates.cols);
  multiply_all(sent, {{&Expert::gate, gates}, {&Expert::up, ups}});
  const Tensor results = pass.has_tape() ? pass.tensor(sent.rows, sent.cols) : sent;
  multiply_all(swiglu(pass, gates, ups, limit), {{&Expert::down, results}});
  combine(pass, results, slots.of_routes, routes.weights, out);
  return out;
}

}  // namespace kogia
