#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/stored_rows.h"

namespace kogia {
namespace {

struct Compression {
  explicit Compression(const CompressJob& of)
      : job(of), position_bias(job.position_bias.host()), out(job.out.host()) {}

  const CompressJob& job;
  FloatView position_bias;
  FloatView out;

  [[nodiscard]] Size ratio() const { return position_bias.rows; }

  // Calls visit(slot, token, first column) for the rows that an entry pools, and counts them.
  template <class Visit>
  Size for_slots(Place block, const Visit& visit) const {
    const Size own = block.index * ratio();
    const Size first = job.overlapped && own > 0 ? own - ratio() : own;
    for (Size token = first; token < own + ratio(); ++token) {
      visit(token - first, Place{block.segment, token},
            job.overlapped && token >= own ? out.cols : 0);
    }
    return own + ratio() - first;
  }

  // Calls work(entry, its values, its gates with their position bias) in parallel.
  template <class Work>
  void for_entries(CpuBackend& cpu, const Work& work) const {
    const Size cost = out.rows * ratio() * position_bias.cols * 8;
    cpu.for_runs(out.rows, cost, [&](Size begin, Size end, Arena& scratch) {
      const FloatView slot_values = scratch.matrix(2 * ratio(), out.cols);
      const FloatView slot_gates = scratch.matrix(2 * ratio(), out.cols);
      for (Size i = begin; i < end; ++i) {
        const Size slots =
            for_slots(job.blocks.values[i], [&](Size slot, Place token, Size column) {
              read_row(cpu.kernels, job.values, token, column, out.cols, slot_values.row(slot));
              read_row(cpu.kernels, job.gates, token, column, out.cols, slot_gates.row(slot));
              cpu.kernels.add_scaled(position_bias.row(slot % ratio()) + column, 1, out.cols,
                                     slot_gates.row(slot));
            });
        work(i, slot_values.row_range(0, slots), slot_gates.row_range(0, slots));
      }
    });
  }
};

}  // namespace

void CpuBackend::compress(const CompressJob& job) {
  const Compression compression(job);
  compression.for_entries(*this, [&](Size i, FloatView slot_values, FloatView slot_gates) {
    kernels.pool(slot_values, slot_gates, compression.out.row(i));
  });
}

// Each half of a token's row is in one entry at most, so no two entries share a gradient.
void CpuBackend::compress_backward(const StepPlan& plan, const CompressJob& job) {
  const Compression compression(job);
  const FloatView out = compression.out;
  compression.for_entries(*this, [&](Size i, FloatView dvalues, FloatView dgates) {
    kernels.pool_backward(dvalues, dgates, out.row(i), out.grad_row(i));
    compression.for_slots(job.blocks.values[i], [&](Size slot, Place token, Size column) {
      kernels.add_scaled(dvalues.row(slot), 1, out.cols,
                         gradient_of_row(job.values, token) + column);
      kernels.add_scaled(dgates.row(slot), 1, out.cols, gradient_of_row(job.gates, token) + column);
    });
  });
  const FloatView bias = compression.position_bias;
  if (bias.grad == nullptr) return;
  for (const Place token : plan.tokens()) {
    kernels.add_scaled(gradient_of_row(job.gates, token), 1, bias.cols,
                       bias.grad_row(token.index % bias.rows));
  }
}

}  // namespace kogia
