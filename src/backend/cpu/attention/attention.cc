// Each part is a streaming softmax over its spans, and parts are merged in order, so it does not
// matter which threads take them.

#include <cmath>
#include <optional>

#include "backend/cpu/attention/int16_tiles.h"

namespace kogia {
namespace attention {
namespace {

constexpr Size fewest_heads = 3;  // below this, a block spends its time decoding
constexpr float no_score = -1e30F;

Softmax make_state(Size queries, Size width, Arena& arena) {
  const Size padded = round_up(width, padding);
  return {arena.array<float>(queries).data(), arena.array<float>(queries).data(),
          arena.matrix(queries, padded + padding).first_cols(padded)};
}

// All but its values.
Softmax cleared(Softmax state, Size queries) {
  state.values.rows = queries;
  std::fill_n(state.peak, queries, no_score);
  std::fill_n(state.sum, queries, 0.0F);
  return state;
}

template <class Operands>
Softmax attend_part(const Part& part, Operands& tiles, const Softmax& room) {
  const Softmax state = cleared(room, part.block.queries());
  tiles.attend(part, state);
  return state;
}

// A block's softmax over the parts so far.
class Total {
 public:
  Total(const Job& job, const Block& block, Arena& arena)
      : job_(job),
        block_(block),
        state_(cleared(make_state(block.queries(), job.out.cols, arena), block.queries())) {
    std::fill_n(state_.values.data, block.queries() * state_.values.stride, 0.0F);
    for (Size q = 0; q < block.queries() && !job.sinks.empty(); ++q) {
      state_.peak[q] = job.sinks.data[block.first_head + q % block.heads];
      state_.sum[q] = 1;
    }
  }

  // Query i of the part is query q of the block.
  void merge(const Softmax& part, Size i, Size q) const {
    const float lead = part.peak[i] - state_.peak[q];
    const float shrink = std::abs(lead) > 80 ? 0 : std::exp(-std::abs(lead));
    const auto factors = lead > 0 ? std::array{shrink, 1.0F} : std::array{1.0F, shrink};
    const std::array<const float*, 2> rows = {state_.values.row(q), part.values.row(i)};
    job_.cpu.kernels.combine(rows.data(), factors.data(), 2, part.values.cols,
                             state_.values.row(q));
    state_.sum[q] = state_.sum[q] * factors[0] + part.sum[i] * factors[1];
    state_.peak[q] = std::max(state_.peak[q], part.peak[i]);
  }

  void finish(Size q) const {
    const Size row = (block_.first_token + q / block_.heads) * job_.head_count() +
                     block_.first_head + q % block_.heads;
    job_.cpu.kernels.scale(state_.values.row(q), 1 / state_.sum[q], nullptr, job_.out.cols,
                           job_.out.row(row));
    if (!job_.log_sums.empty()) job_.log_sums.data[row] = state_.peak[q] + std::log(state_.sum[q]);
  }

 private:
  const Job& job_;
  Block block_;
  Softmax state_;
};

struct Tiling {
  std::span<const Block> blocks;
  Size most_rows = 0;
  Size cost = 0;
};

std::span<const Part> parts_of(const Job& job, const Block& block, Arena& arena) {
  Size count = 0;
  for (const Entries& source : job.entries)
    job.for_parts(source, block, [&](const Part&) { ++count; });
  const std::span<Part> parts = arena.array<Part>(count);
  auto next = parts.begin();
  for (const Entries& source : job.entries)
    job.for_parts(source, block, [&](const Part& part) { *next++ = part; });
  for (Size i = 1; i < count; ++i) parts[i - 1].then = &parts[i];
  return parts;
}

// Many blocks: each is done from start to end by one thread.
template <class Operands>
void share_blocks(const Job& job, const Tiling& tiling) {
  job.cpu.for_runs(std::ssize(tiling.blocks), tiling.cost, [&](Size begin, Size end, Arena& arena) {
    Operands tiles(job, tiling.most_rows, arena);
    const Softmax room = make_state(tiling.most_rows, job.out.cols, arena);
    for (const Block& block : tiling.blocks.subspan(begin, end - begin)) {
      const Arena::Scope scope(arena);
      const Total total(job, block, arena);
      tiles.load_queries(block);
      for (const Part& part : parts_of(job, block, arena)) {
        const Softmax result = attend_part(part, tiles, room);
        for (Size i = 0; i < part.block.queries(); ++i)
          total.merge(result, i, part.first_query + i);
      }
      for (Size q = 0; q < block.queries(); ++q) total.finish(q);
    }
  });
}

// Few blocks over a long past: the threads share their parts, in rounds that bound the memory.
template <class Operands>
void share_parts(const Job& job, const Tiling& tiling) {
  struct Piece {
    Size block = 0;
    Part part;
  };
  Arena& shared = job.cpu.arena();
  const Size blocks = std::ssize(tiling.blocks);
  const auto parts = shared.array<std::span<const Part>>(blocks);
  const auto totals = shared.array<std::optional<Total>>(blocks);
  Size count = 0;
  for (Size b = 0; b < blocks; ++b) {
    parts[b] = parts_of(job, tiling.blocks[b], shared);
    count += std::ssize(parts[b]);
    totals[b].emplace(job, tiling.blocks[b], shared);
  }
  std::span<Piece> left = shared.array<Piece>(count);
  for (Size b = 0, i = 0; b < blocks; ++b) {
    for (const Part& part : parts[b]) left[i++] = {b, part};
  }
  const auto results =
      shared.array<Softmax>(std::min(count, std::max<Size>(64, job.cpu.wanted_pieces())));
  for (Softmax& result : results) result = make_state(tiling.most_rows, job.out.cols, shared);
  while (!left.empty()) {
    const std::span<Piece> pieces = left.first(std::min(left.size(), results.size()));
    left = left.subspan(pieces.size());
    const Size cost = tiling.cost / std::max<Size>(count, 1) * std::ssize(pieces);
    job.cpu.for_runs(std::ssize(pieces), cost, [&](Size begin, Size end, Arena& arena) {
      Operands tiles(job, tiling.most_rows, arena);
      for (Size i = begin; i < end; ++i) {
        if (i == begin || pieces[i].block != pieces[i - 1].block)
          tiles.load_queries(tiling.blocks[pieces[i].block]);
        attend_part(pieces[i].part, tiles, results[i]);
      }
    });
    // Queries are merged apart, so a single block still has work for many threads.
    const Size rows = tiling.most_rows;
    const Size row_cost = std::ssize(pieces) * job.out.cols / std::max<Size>(blocks, 1);
    job.cpu.for_rows(blocks * rows, row_cost, [&](Size row) {
      const Size b = row / rows;
      const Size query = row % rows;
      if (query >= tiling.blocks[b].queries()) return;
      auto piece = std::ranges::lower_bound(pieces, b, {}, &Piece::block);
      for (; piece != pieces.end() && piece->block == b; ++piece) {
        const Size own = query - piece->part.first_query;
        if (own >= 0 && own < piece->part.block.queries())
          totals[b]->merge(results[piece - pieces.begin()], own, query);
      }
      if (left.empty()) totals[b]->finish(query);
    });
  }
}

// The chosen rows of a cache that has spilled are asked for all at once, not fault by fault.
void read_chosen_ahead(const Job& job) {
  CpuBackend& cpu = job.cpu;
  const SequenceCache* const cache = job.plan.segments()[0].cache;
  if (cache == nullptr || cache->pool().bytes_spilled() == 0) return;
  for (const Entries& source : job.entries) {
    const Tensor& chosen = source.selection.chosen;
    cpu.for_rows(chosen.rows * chosen.cols, 1000, [&](Size i) {
      const Size token = i / chosen.cols;
      if (i % chosen.cols >= job.visible(source, token).end) return;
      read_ahead(source.keys.row(job.place(source, token, i % chosen.cols)), source.keys.row_bytes);
    });
  }
}

// `seen` counts the entries of all tokens. Each sequence's last token must read its own from
// memory.
Effort effort_of(const Job& job, Size seen) {
  Size bytes = 0;
  for (Size end = 0; const Segment& segment : job.plan.segments()) {
    end += segment.length();
    for (const Entries& source : job.entries) {
      const Interval range = segment.length() > 0 ? job.visible(source, end - 1) : Interval{};
      bytes += (range.end - range.begin) * (source.keys.row_bytes + source.values.row_bytes);
    }
  }
  Effort effort{static_cast<double>(bytes)};
  effort.operations_in(job.arithmetic()) =
      2 * static_cast<double>(seen * job.head_count() * (job.queries.cols + job.out.cols));
  return effort;
}

void forward(const Job& job) {
  CpuBackend& cpu = job.cpu;
  const Arena::Scope scope(cpu.arena());
  const Size tokens = std::ssize(job.plan.tokens());
  if (tokens == 0) return;
  Size seen = 0;
  Size parts = 0;
  for (Size t = 0; t < tokens; ++t) {
    for (const Entries& source : job.entries) {
      const Interval range = job.visible(source, t);
      seen += range.end - range.begin;
      parts += divide_up(range.end - range.begin, Job::part_entries(source));
    }
  }
  const auto timed = cpu.timed("attend", effort_of(job, seen));
  read_chosen_ahead(job);
  const bool in_int16 = job.arithmetic() == Arithmetic::int16;
  const Size row_limit = in_int16 ? Int16Tiles::most_rows : most_queries;
  // Heads are split further only if the tokens, groups and parts are too few for the threads.
  const Size parts_each = std::max<Size>(parts / tokens, 1);
  const Size wanted = cpu.wanted_pieces();
  const Size splits = divide_up(3 * wanted, 4 * parts_each * tokens * job.heads.kv_heads);
  const Size most_heads = std::clamp(divide_up(job.group(), splits), fewest_heads, row_limit);
  const Size most_rows =
      std::clamp(job.queries.rows / wanted, std::min(most_heads, job.group()), row_limit);

  const auto blocks =
      cpu.arena().array<Block>(tokens * job.heads.kv_heads * divide_up(job.group(), most_heads));
  Tiling tiling{.blocks = {}, .cost = seen * job.head_count() * job.queries.cols};
  Size count = 0;
  for (Size head = 0; head < job.head_count(); head += job.group()) {
    for (Size first = 0; const Segment& segment : job.plan.segments()) {
      job.for_blocks({first, segment.length(), head, job.group()}, most_heads, most_rows,
                     [&](const Block& block) {
                       blocks[count++] = block;
                       tiling.most_rows = std::max(tiling.most_rows, block.queries());
                     });
      first += segment.length();
    }
  }
  tiling.blocks = blocks.first(count);
  if (count < wanted && parts_each > 1)
    return in_int16 ? share_parts<Int16Tiles>(job, tiling) : share_parts<Tiles>(job, tiling);
  in_int16 ? share_blocks<Int16Tiles>(job, tiling) : share_blocks<Tiles>(job, tiling);
}

}  // namespace
}  // namespace attention

void CpuBackend::attend(const AttentionJob& job) { attention::forward({*this, job}); }

}  // namespace kogia
