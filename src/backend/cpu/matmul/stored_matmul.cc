// Cuts products into pieces for the threads. A piece is a panel of rows, or where those are too
// few, a panel's share of the tokens or of the spans. Pieces are listed node by node, as the
// threads are, so that each thread starts on weights in its own node's memory.

#include "backend/cpu/matmul/stored_matmul.h"

#include <algorithm>
#include <atomic>

#include "base/timing.h"
#include "tensor/numbers.h"

namespace kogia {
namespace {

constexpr Size wanted_pieces = 256;

// Calls work(item, begin, end) for each item's share of a run that counts through them all.
template <class Item, class Work>
void for_shares(std::span<Item> items, Size begin, Size end, const Work& work) {
  for (auto item = std::ranges::upper_bound(items, begin, {}, &Item::end); begin < end; ++item) {
    const Size start = item == items.begin() ? 0 : std::prev(item)->end;
    const Size stop = std::min(end, item->end);
    work(*item, begin - start, stop - start);
    begin = stop;
  }
}

struct PackedInput {
  Packed packed;
  const RowProduct* product = nullptr;
  Size end = 0;  // rows to pack, counted from the first product
};

std::span<PackedInput> plan_inputs(CpuBackend& cpu, std::span<const RowProduct> products,
                                   Arithmetic limit) {
  const auto inputs = cpu.arena().array<PackedInput>(std::ssize(products));
  PackedInput last;
  for (Size i = 0; i < std::ssize(products); ++i) {
    const RowProduct& product = products[i];
    const Weight& weight = *product.weight;
    // Int16 rounds FP8's smallest codes away.
    const Packed packed = cpu.kernels.plan_packing(
        weight.format, weight.scales.is_per_tensor ? Arithmetic::floats : limit, product.out.rows,
        weight.cols);
    if (i == 0 || packed.form != last.packed.form ||
        product.input.data != last.product->input.data || product.chosen != last.product->chosen) {
      last = {packed, &product, last.end + packed.rows};
      last.packed.data = cpu.arena().bytes(packed.bytes);
    }
    inputs[i] = last;
  }
  return inputs;
}

void pack_inputs(CpuBackend& cpu, std::span<PackedInput> inputs) {
  const auto timed = cpu.timed("pack");
  const Size rows = inputs.back().end;
  cpu.for_runs(rows, rows * inputs[0].packed.cols, [&](Size begin, Size end, Arena& /*scratch*/) {
    for_shares(inputs, begin, end, [&](const PackedInput& input, Size first, Size stop) {
      for (Size row = first; row < stop; ++row) {
        const RowProduct& from = *input.product;
        cpu.kernels.pack(from.input.row(from.chosen != nullptr ? from.chosen[row] : row), row,
                         input.packed);
      }
    });
  });
}

// The rows of one product that one node holds.
struct Slab {
  Multiplication whole;
  Size panels = 0;
  Size cuts = 1;  // of each panel
  Size end = 0;   // pieces, counted from the first slab
  // For cuts by span: [spans × tokens, rows], and for each panel the number of its spans there.
  FloatView span_sums{};
  std::atomic<Size>* spans_done = nullptr;

  void cut(Size wanted, Arena& arena) {
    const Size tokens = whole.out.rows;
    cuts = std::min(wanted, std::max(tokens, whole.spans.end));
    if (cuts <= tokens) return;
    span_sums = arena.matrix(whole.spans.end * tokens, whole.out.cols);
    spans_done = arena.array<std::atomic<Size>>(panels).data();
  }

  [[nodiscard]] Multiplication of_panels(Size first, Size stop, Size panel_rows) const {
    const Size lead = whole.first_row % panel_rows;
    const Size begin = std::max<Size>(first * panel_rows - lead, 0);
    Multiplication job = whole;
    job.first_row += begin;
    job.out = job.out.col_range(begin, std::min(job.out.cols, stop * panel_rows - lead) - begin);
    return job;
  }

  void run_cuts(const Kernels& kernels, Size panel, Interval some, Arena& scratch) const {
    Multiplication job = of_panels(panel, panel + 1, kernels.panel_rows);
    const FloatView out = job.out;
    if (span_sums.empty()) {
      job.first_token = some.begin * out.rows / cuts;
      job.out = out.row_range(job.first_token, some.end * out.rows / cuts - job.first_token);
      return kernels.multiply(job, scratch);
    }
    const Size spans = whole.spans.end;
    const FloatView sums = span_sums.col_range(job.first_row - whole.first_row, out.cols);
    const Interval own{some.begin * spans / cuts, some.end * spans / cuts};
    for (Size span = own.begin; span < own.end; ++span) {
      job.spans = {span, span + 1};
      job.out = sums.row_range(span * out.rows, out.rows);
      kernels.multiply(job, scratch);
    }
    // Whoever finishes last adds them up, which saves a barrier.
    if ((spans_done[panel] += own.end - own.begin) < spans) return;
    for (Size t = 0; t < out.rows; ++t) std::fill_n(out.row(t), out.cols, 0.0F);
    for (Size i = 0; i < sums.rows; ++i) {
      kernels.add_scaled(sums.row(i), 1, out.cols, out.row(i % out.rows));
    }
  }

  void run(const Kernels& kernels, Size begin, Size stop, Arena& scratch) const {
    while (begin < stop) {
      const Size panel = begin / cuts;
      if (begin % cuts == 0 && stop - begin >= cuts) {
        kernels.multiply(of_panels(panel, stop / cuts, kernels.panel_rows), scratch);
        begin = stop / cuts * cuts;
      } else {
        const Size last = std::min(stop, (panel + 1) * cuts);
        run_cuts(kernels, panel, {begin % cuts, last - panel * cuts}, scratch);
        begin = last;
      }
    }
  }
};

std::span<Slab> plan_slabs(CpuBackend& cpu, std::span<const RowProduct> products,
                           std::span<const PackedInput> inputs) {
  const Size nodes = cpu.pool.nodes();
  const Size panel_rows = cpu.kernels.panel_rows;
  const auto room = cpu.arena().array<Slab>(nodes * std::ssize(products));
  Size count = 0;
  Size panels = 0;
  for (Size node = 0; node < nodes; ++node) {
    for (Size i = 0; i < std::ssize(products); ++i) {
      const RowProduct& product = products[i];
      const Size each = cpu.slab_rows(product.weight->rows);
      const Size begin = std::max(product.first_row, node * each);
      const Size end = std::min(product.first_row + product.out.cols, (node + 1) * each);
      if (begin >= end || product.out.rows == 0) continue;
      const FloatView out = product.out.col_range(begin - product.first_row, end - begin);
      room[count] = {
          {product.weight, begin, &inputs[i].packed, 0, {0, inputs[i].packed.spans}, out},
          divide_up(end, panel_rows) - begin / panel_rows};
      panels += room[count++].panels;
    }
  }
  if (panels == 0) return {};
  for (Size pieces = 0; Slab & slab : room.first(count)) {
    slab.cut(divide_up(wanted_pieces, panels), cpu.arena());
    slab.end = pieces += slab.panels * slab.cuts;
  }
  return room.first(count);
}

// For a job that only streams its weights, as decode's do.
PrefetchTuner::Trials* prefetch_trials(CpuBackend& cpu, std::span<const Slab> slabs) {
  constexpr Size most_tokens = 4;
  Size bytes = 0;
  Size tokens = 0;
  for (const Slab& slab : slabs) {
    const Multiplication& job = slab.whole;
    if (!job.weight->is_repacked() || job.out.rows > most_tokens) return nullptr;
    bytes += job.out.cols * job.weight->row_bytes();
    tokens = std::max(tokens, job.out.rows);
  }
  return cpu.prefetch_tuner.trials_for(slabs[0].whole.weight->format, bytes, tokens);
}

}  // namespace

void check_for_hidden_nan(CpuBackend& cpu, const Weight& weight) {
  Repacked* const state = weight.repacked;
  if (!hides_nan(weight.format) || state == nullptr || state->ready || state->is_checked) return;
  const Size bytes = weight.row_bytes();
  std::atomic<bool> has_nan = false;
  cpu.for_runs(
      weight.rows, weight.rows * weight.cols, [&](Size begin, Size end, Arena& /*scratch*/) {
        if (has_hidden_nan(weight.format, {weight.data + begin * bytes, weight.data + end * bytes}))
          has_nan = true;
      });
  if (has_nan) cpu.host().refuse_nan(weight);
  state->is_checked = true;
}

void multiply_stored(CpuBackend& cpu, std::span<const RowProduct> products, Arithmetic limit,
                     std::string_view name) {
  const Arena::Scope scope(cpu.arena());
  const std::span<PackedInput> inputs = plan_inputs(cpu, products, limit);
  const std::span<Slab> slabs = plan_slabs(cpu, products, inputs);
  if (slabs.empty()) return;
  for (const Slab& slab : slabs) check_for_hidden_nan(cpu, *slab.whole.weight);
  pack_inputs(cpu, inputs);
  Size cost = 0;
  Effort effort;
  for (const Slab& slab : slabs) {
    const Multiplication& job = slab.whole;
    const Size terms = job.out.rows * job.out.cols * job.weight->cols;
    cost += terms;
    if (cpu.host().profile == nullptr) continue;
    effort.bytes += static_cast<double>(job.weight->bytes() * job.out.cols) /
                    static_cast<double>(job.weight->rows);
    effort.operations_in(job.input->arithmetic) += 2 * static_cast<double>(terms);
  }
  const auto timed = cpu.timed(name, effort, format_name(products[0].weight->format));
  const auto run = [&] {
    cpu.for_runs(slabs.back().end, cost, [&](Size begin, Size end, Arena& scratch) {
      for_shares(slabs, begin, end, [&](const Slab& slab, Size first, Size stop) {
        slab.run(cpu.kernels, first, stop, scratch);
      });
    });
  };
  PrefetchTuner::Trials* const trials = prefetch_trials(cpu, slabs);
  if (trials == nullptr) return run();
  for (Slab& slab : slabs) slab.whole.prefetch = trials->next();
  trials->record(seconds_of(run));
}

}  // namespace kogia
