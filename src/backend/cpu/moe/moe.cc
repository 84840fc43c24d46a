// Experts that are in files run in waves, each of those that have arrived, while the reader's
// threads bring in the next.

#include <algorithm>
#include <functional>
#include <utility>

#include "backend/cpu/matmul/stored_matmul.h"
#include "base/resources.h"

namespace kogia {
namespace {

bool is_in_file(const Weight& weight) {
  return weight.data != nullptr && weight.repacked != nullptr && !weight.is_repacked();
}

// The reader's places for some experts: where they start, and then where each one ends. None if all
// of them are in memory.
std::vector<Size> queue_reads(PageReader& reader, std::span<const Expert* const> experts) {
  std::vector<PageReader::Range> ranges;
  std::vector<Size> places{0};
  for (const Expert* expert : experts) {
    Size& end = places.emplace_back(places.back());
    for (const Weight* weight : expert->matrices()) {
      if (!is_in_file(*weight)) continue;
      ranges.emplace_back(weight->data, weight->rows * weight->row_bytes());
      ranges.emplace_back(weight->scales.data, weight->scale_bytes());
      end += weight->bytes();
    }
  }
  if (ranges.empty()) return {};
  const Size start = reader.add(ranges);
  for (Size& place : places) place += start;
  return places;
}

bool seems_in_memory(const Expert* expert) {
  return std::ranges::all_of(expert->matrices(), [](const Weight* weight) {
    return !is_in_file(*weight) ||
           seems_cached(weight->data + weight->rows / 2 * weight->row_bytes());
  });
}

// Fills the experts' rows of `results`. Packing picks each slot's token, so x is not copied.
void run_wave(CpuBackend& cpu, const ExpertsJob& job, const Slots& slots,
              std::span<const Expert* const> wave, Arithmetic limit, FloatView results) {
  Arena& arena = cpu.arena();
  const Arena::Scope scope(arena);
  const auto slots_of = [&](const Expert* expert) { return slots.of(expert - job.experts.data()); };
  Size rows = 0;
  for (const Expert* expert : wave) rows += slots_of(expert).end - slots_of(expert).begin;
  const FloatView gates = arena.matrix(rows, wave[0]->gate.rows);
  const FloatView ups = arena.matrix(gates.rows, gates.cols);
  const auto gate_up = arena.array<RowProduct>(2 * std::ssize(wave));
  const auto down = arena.array<RowProduct>(std::ssize(wave));
  for (Size i = 0, row = 0; i < std::ssize(wave); ++i) {
    const auto [begin, end] = slots_of(wave[i]);
    const FloatView hidden = gates.row_range(row, end - begin);
    const std::int32_t* const tokens = slots.tokens.row(begin);
    gate_up[2 * i] = {&wave[i]->gate, 0, job.x.host(), hidden, tokens};
    gate_up[2 * i + 1] = {&wave[i]->up, 0, job.x.host(), ups.row_range(row, end - begin), tokens};
    down[i] = {&wave[i]->down, 0, hidden, results.row_range(begin, end - begin)};
    row += end - begin;
  }
  multiply_stored(cpu, gate_up, limit, "experts");
  {
    const auto timed = cpu.timed("swiglu");
    cpu.swiglu(Tensor::of(gates), Tensor::of(ups), job.limit, Tensor::of(gates));
  }
  multiply_stored(cpu, down, limit, "experts");
}

}  // namespace

// Once a prompt has streamed its experts, its activations' memory goes back to the page cache.
void CpuBackend::begin_step(Size tokens) {
  constexpr Size most_decoded = 64;
  if (tokens <= most_decoded && std::exchange(spare_cache_bytes_, 0) > 0) arena().trim();
}

void CpuBackend::read_experts_ahead(std::span<const Expert* const> experts) {
  const std::vector<Size> places = queue_reads(reader_, experts);
  if (!places.empty()) reader_.allow(places.back());
}

void CpuBackend::expect_experts(std::span<const Expert> experts, Size routes) {
  constexpr Size routes_to_reach_most = 8;  // for each expert, since real routing is skewed
  if (routes < routes_to_reach_most * std::ssize(experts)) return;
  reader_.clear();
  std::vector<const Expert*> order;
  for (const Expert& expert : experts) order.push_back(&expert);
  std::stable_partition(order.begin(), order.end(), std::not_fn(seems_in_memory));
  const std::vector<Size> places = queue_reads(reader_, order);
  if (places.empty()) return;
  if (places.back() - places.front() > 2 * wave_bytes) spare_cache_bytes_ = available_memory() / 3;
  reader_.allow(places.front() + lead_bytes());
}

void CpuBackend::run_some_experts(const ExpertsJob& job, const Slots& slots,
                                  std::span<const Expert* const> some, Arithmetic limit,
                                  FloatView results) {
  if (some.empty()) return;
  // Those in memory run first: the disk works meanwhile, and cannot yet have evicted them.
  std::vector<const Expert*> order(some.begin(), some.end());
  std::stable_partition(order.begin(), order.end(), seems_in_memory);
  const std::vector<Size> places = queue_reads(reader_, order);
  if (places.empty()) return run_wave(*this, job, slots, order, limit, results);
  for (Size first = 0, end = 0; first < std::ssize(order); first = end) {
    reader_.allow(places[first] + lead_bytes());
    const Size reached = [&] {
      const auto timing = timed("read ahead");
      return reader_.wait_for(places[first + 1]);
    }();
    const Size most = std::min(reached, places[first] + wave_bytes);
    for (end = first + 1; end < std::ssize(order) && places[end + 1] <= most;) ++end;
    run_wave(*this, job, slots, std::span(order).subspan(first, end - first), limit, results);
  }
}

void CpuBackend::run_experts(const ExpertsJob& job) {
  const Arena::Scope scope(arena());
  const Size count = std::ssize(job.experts);
  const Slots slots = assign_slots(arena(), job.routes.experts.host<std::int32_t>(), count);
  const FloatView results = arena().matrix(slots.tokens.rows, job.x.cols);
  const auto room = arena().array<const Expert*>(count);
  Size busy = 0;
  for (Size e = 0; e < count; ++e) {
    if (slots.of(e).begin < slots.of(e).end) room[busy++] = &job.experts[e];
  }
  reader_.clear();  // of what was only expected
  run_some_experts(job, slots, room.first(busy), arithmetic, results);
  combine(Tensor::of(results), Tensor::of(slots.of_routes), job.routes.weights, job.out);
}

void CpuBackend::dispatch_backward(Tensor x, Tensor slots, Tensor sent) {
  for_rows(x.rows, slots.cols * x.cols, [&](Size t) {
    for (const Size slot : std::span(slots.host<std::int32_t>().row(t), slots.cols)) {
      kernels.add_scaled(sent.host().grad_row(slot), 1, x.cols, x.host().grad_row(t));
    }
  });
}

void CpuBackend::combine(Tensor results, Tensor slots, Tensor weights, Tensor out) {
  const FloatView rows = results.host();
  const IndexView picks = slots.host<std::int32_t>();
  for_runs(out.rows, rows.rows * out.cols, [&](Size begin, Size end, Arena& own) {
    const auto terms = own.array<const float*>(picks.cols);
    for (Size t = begin; t < end; ++t) {
      for (Size i = 0; i < picks.cols; ++i) terms[i] = rows.row(picks.row(t)[i]);
      kernels.combine(terms.data(), weights.host().row(t), picks.cols, out.cols, out.host().row(t));
    }
  });
}

void CpuBackend::combine_backward(Tensor results, Tensor slots, Tensor weights, Tensor out) {
  const FloatView rows = results.host();
  const FloatView factors = weights.host();
  for_rows(out.rows, 2 * slots.cols * out.cols, [&](Size t) {
    const float* const dout = out.host().grad_row(t);
    for (Size i = 0; i < slots.cols; ++i) {
      const Size slot = slots.host<std::int32_t>().row(t)[i];
      factors.grad_row(t)[i] += kernels.dot(dout, rows.row(slot), out.cols);
      kernels.add_scaled(dout, factors.row(t)[i], out.cols, rows.grad_row(slot));
    }
  });
}

}  // namespace kogia
