#include "ops/experts.h"

#include <algorithm>
#include <numeric>

#include "base/streamed_reads.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"

namespace kogia {
namespace {

// One slot for each route, with each expert's slots together.
struct Slots {
  std::span<std::int32_t> ends;  // [experts], of their slots
  Indices of_routes;
  std::span<std::int32_t> tokens;  // [slots]
};

Slots assign_slots(Arena& arena, Indices chosen, Size experts) {
  const Size routes = chosen.rows * chosen.cols;
  const Slots slots{arena.array<std::int32_t>(experts),
                    arena.matrix<std::int32_t>(chosen.rows, chosen.cols),
                    arena.array<std::int32_t>(routes)};
  std::ranges::fill(slots.ends, 0);
  for (Size i = 0; i < routes; ++i) ++slots.ends[chosen.data[i]];
  std::exclusive_scan(slots.ends.begin(), slots.ends.end(), slots.ends.begin(), 0);
  for (Size i = 0; i < routes; ++i) {
    slots.of_routes.data[i] = slots.ends[chosen.data[i]]++;
    slots.tokens[slots.of_routes.data[i]] = static_cast<std::int32_t>(i / chosen.cols);
  }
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

// A busy expert and its slots.
struct Share {
  const Expert* expert;
  Size first;
  Size slots;

  [[nodiscard]] std::array<const Weight*, 3> matrices() const {
    return {&expert->gate, &expert->up, &expert->down};
  }
};

std::span<Share> busy_experts(Arena& arena, const Slots& slots, std::span<const Expert> experts) {
  const auto shares = arena.array<Share>(std::ssize(experts));
  Size count = 0;
  for (Size e = 0, first = 0; e < std::ssize(experts); first = slots.ends[e++]) {
    if (slots.ends[e] > first) shares[count++] = {&experts[e], first, slots.ends[e] - first};
  }
  return shares.first(count);
}

bool is_in_file(const Weight& weight) {
  return weight.repacked != nullptr && !weight.is_repacked();
}

// The first of `shares`, with about that much to read from files.
std::span<Share> next_wave(std::span<Share> shares, Size wave_bytes) {
  Size count = 0;
  for (Size bytes = 0; count < std::ssize(shares) && bytes < wave_bytes; ++count) {
    for (const Weight* weight : shares[count].matrices()) {
      bytes += is_in_file(*weight) ? weight->bytes() : 0;
    }
  }
  return shares.first(count);
}

// All threads ask for the wave's pages at once, which keeps the disk's queue full.
void read_wave_ahead(Pass& pass, std::span<const Share> wave) {
  constexpr Size page = MappedFile::huge_page;
  std::vector<std::span<const std::byte>> ranges;
  const auto add = [&](const std::byte* data, Size bytes) {
    for (Size at = 0; at < bytes; at += std::ssize(ranges.back())) {
      const Size left_in_page = page - reinterpret_cast<std::intptr_t>(data + at) % page;
      ranges.emplace_back(data + at, std::min(left_in_page, bytes - at));
    }
  };
  for (const Share& share : wave) {
    for (const Weight* weight : share.matrices()) {
      if (!is_in_file(*weight)) continue;
      add(weight->data, weight->rows * weight->row_bytes());
      add(weight->scales.data, weight->scale_bytes());
    }
  }
  if (ranges.empty()) return;
  const auto timed = pass.timed("read ahead");
  pass.for_rows(std::ssize(ranges), page / 32, [&](Size i) { fetch_pages(ranges[i]); });
}

// Row `rows[slot]` of x goes into each slot, or without `rows` the slot's own.
void run_wave(Pass& pass, std::span<const Share> wave, Tensor x, const std::int32_t* rows,
              float limit, Tensor results) {
  const auto scope = pass.scope();
  const Size first = wave[0].first;
  const Tensor gates =
      pass.tensor(wave.back().first + wave.back().slots - first, wave[0].expert->gate.rows);
  const Tensor ups = pass.tensor(gates.rows, gates.cols);
  const auto widen = pass.arena().array<Product>(2 * std::ssize(wave));
  for (Size i = 0; const auto& [expert, slot, slots] : wave) {
    const Tensor input = rows != nullptr ? x : x.row_range(slot, slots);
    const std::int32_t* const chosen = rows != nullptr ? rows + slot : nullptr;
    widen[i++] = {&expert->gate, 0, input, gates.row_range(slot - first, slots), chosen};
    widen[i++] = {&expert->up, 0, input, ups.row_range(slot - first, slots), chosen};
  }
  multiply(pass, widen, "experts");
  const Tensor hidden = swiglu(pass, gates, ups, limit);
  const auto narrow = pass.arena().array<Product>(std::ssize(wave));
  for (Size i = 0; const auto& [expert, slot, slots] : wave) {
    narrow[i++] = {&expert->down, 0, hidden.row_range(slot - first, slots),
                   results.row_range(slot, slots)};
  }
  multiply(pass, narrow, "experts");
}

}  // namespace

Tensor run_experts(Pass& pass, Tensor x, const Routes& routes, std::span<const Expert> experts,
                   float limit) {
  const Tensor out = pass.tensor(x.rows, x.cols);
  const auto scope = pass.scope();
  const auto timed = pass.timed("combine");
  const Slots slots = assign_slots(pass.arena(), routes.experts, std::ssize(experts));
  // Packing can pick rows, but training's products want them in place.
  const bool copies = experts[0].gate.grad != nullptr;
  const Tensor sent = copies ? dispatch(pass, x, slots.of_routes) : x;
  const Tensor results = pass.tensor(std::ssize(slots.tokens), x.cols);

  std::span<Share> left = busy_experts(pass.arena(), slots, experts);
  while (!left.empty()) {
    const std::span<Share> wave = next_wave(left, pass.device().wave_bytes);
    left = left.subspan(wave.size());
    read_wave_ahead(pass, wave);
    run_wave(pass, wave, sent, copies ? nullptr : slots.tokens.data(), limit, results);
  }
  combine(pass, results, slots.of_routes, routes.weights, out);
  return out;
}

}  // namespace kogia
