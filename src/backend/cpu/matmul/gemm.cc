#include "backend/cpu/matmul/gemm.h"

namespace kogia {
namespace {

// A job's output, in strips that are small beside a thread's share. Weights' gradients have few
// rows and long sums, so their strips are narrower, and count for more.
struct Strips {
  Size rows = 48;
  Size cols = gemm_cols;
  Size down = 0;
  Size cost = 0;  // of one, as the pool's pieces
  Size end = 0;   // of those pieces, counted from the first job
};

Size multiplications(const Gemm& job) { return job.out.rows * job.out.cols * job.a.cols; }

std::span<const Strips> cut_into_strips(CpuBackend& cpu, std::span<const Gemm> jobs) {
  constexpr Size pieces_each = 64;  // for each thread
  Size total = 0;
  for (const Gemm& job : jobs) total += multiplications(job);
  const Size share = divide_up(total + 1, cpu.pool.threads());
  const auto all = cpu.arena().array<Strips>(std::ssize(jobs));
  for (Size i = 0, pieces = 0; i < std::ssize(jobs); ++i) {
    const Gemm& job = jobs[i];
    Strips& strips = all[i] = {};
    if (job.a.col_step == 1 && 16 * strips.rows * strips.cols * job.a.cols > share)
      strips.rows /= 2;
    while (strips.cols > 64 && 2 * strips.rows * strips.cols * job.a.cols > share) strips.cols /= 2;
    strips.down = divide_up(job.out.rows, strips.rows);
    const Size count = strips.down * divide_up(job.out.cols, strips.cols);
    strips.cost =
        std::max<Size>(multiplications(job) / std::max<Size>(count, 1) * pieces_each / share, 1);
    strips.end = pieces += count * strips.cost;
  }
  return all;
}

// The columns of b that a thread packed last, since its next run often wants the same.
struct alignas(64) KeptColumns {
  static constexpr Size most_rows = 1024;

  const Strips* of = nullptr;
  Size column = 0;
};

}  // namespace

// A strip goes with its middle piece. A run of strips one below the other packs b only once.
void gemm(CpuBackend& cpu, std::span<const Gemm> jobs) {
  if (jobs.empty()) return;
  const Arena::Scope scope(cpu.arena());
  const std::span<const Strips> all = cut_into_strips(cpu, jobs);
  const auto kept = cpu.arena().array<KeptColumns>(cpu.pool.threads());
  cpu.pool.for_runs(all.back().end, [&](Size begin, Size end, int thread) {
    for (auto own = std::ranges::upper_bound(all, begin, {}, &Strips::end); begin < end; ++own) {
      const Size start = own == all.begin() ? 0 : std::prev(own)->end;
      const auto strip_at = [&](Size piece) { return (piece - start + own->cost / 2) / own->cost; };
      const Size last = strip_at(std::min(end, own->end));
      for (Size strip = strip_at(begin), count = 0; strip < last; strip += count) {
        count = std::min(last - strip, own->down - strip % own->down);
        Gemm part = jobs[own - all.begin()];
        const Size row = strip % own->down * own->rows;
        const Size column = strip / own->down * own->cols;
        part.a.data += row * part.a.row_step;
        part.b.data += column * part.b.col_step;
        part.a.rows = std::min(count * own->rows, part.out.rows - row);
        part.b.cols = std::min(own->cols, part.out.cols - column);
        part.out = part.out.row_range(row, part.a.rows).col_range(column, part.b.cols);
        if (kept.size() > 1 && part.b.rows <= KeptColumns::most_rows) {
          Memory& room = cpu.scratch[thread].packed_columns;
          if (room.data() == nullptr) room = Memory(KeptColumns::most_rows * gemm_cols * 4);
          part.kept = reinterpret_cast<float*>(room.data());
          part.is_kept = kept[thread].of == &*own && kept[thread].column == column;
          kept[thread] = {&*own, column};
        }
        cpu.kernels.gemm(part, cpu.scratch[thread]);
      }
      begin = own->end;
    }
  });
}

}  // namespace kogia
