// Entries are cut into parts and spans at fixed indices. A part is a streaming softmax over its
// spans, and parts are merged in order. What a query cannot see adds exactly zero, so its result
// is the same whichever queries share its block and whichever threads take its parts.

#include "ops/attend.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace kogia {
namespace {

constexpr Size span_entries = 64;
constexpr Size part_entries = 512;
constexpr Size most_queries = 64;  // in a block; they share each decoded span
constexpr Size fewest_heads = 6;   // below this, a block spends its time decoding
constexpr float no_score = -1e30F;

// Some heads of some tokens of one sequence, all on one key/value head.
struct Block {
  Size first_token = 0;
  Size tokens = 0;
  Size first_head = 0;
  Size heads = 0;

  [[nodiscard]] Size queries() const { return tokens * heads; }
};

struct Part {
  Size block = 0;
  const Entries* entries = nullptr;
  Interval range;
  Softmax result{};
};

// What a token sees: row indices, or places in its list of chosen rows.
Interval visible(const Entries& entries, Place token) {
  const Size rows = (token.index + 1) / entries.keys.stream.stride;
  if (!entries.chosen.empty()) return {0, std::min(rows, entries.chosen.cols)};
  return {entries.window > 0 ? std::max<Size>(rows - entries.window, 0) : 0, rows};
}

// Padded rows, a cache line apart so that columns do not compete for cache sets.
Tensor padded_zeros(Arena& arena, Size rows, Size cols) {
  const Size padded = round_up(cols, padding);
  return arena.zeros(rows, padded + padding).first_cols(padded);
}

class Attention {
 public:
  Attention(Pass& pass, Tensor queries, std::span<const Entries> entries, const Heads& heads)
      : pass_(pass),
        kernels_(pass.kernels()),
        queries_(queries),
        entries_(entries),
        heads_(heads),
        head_count_(queries.rows / std::ssize(pass.tokens())),
        group_(head_count_ / heads.kv_heads),
        out_(pass.tensor(queries.rows, heads.value_width)) {}

  Tensor run() {
    const auto scope = pass_.scope();
    Size seen = 0;
    for (const Place token : pass_.tokens()) {
      for (const Entries& entries : entries_) {
        const Interval range = visible(entries, token);
        seen += range.end - range.begin;
      }
    }
    const Size cost = seen * head_count_ * queries_.cols;
    const Size parts_each = std::max<Size>(seen / std::ssize(pass_.tokens()) / part_entries, 1);
    const Size wanted = pass_.threads() == 1 ? 1 : Size{4} * pass_.threads();
    blocks_ = make_blocks(divide_up(wanted, 2 * parts_each));
    if (std::ssize(blocks_) < wanted && parts_each > 1) {
      share_parts(cost);
    } else {
      share_blocks(cost);
    }
    return out_;
  }

 private:
  struct Scratch {
    Tensor queries;
    Tensor keys;
    Tensor key_columns;
    Tensor values;
    Tensor scores;
  };

  // Splits the heads further if there would be fewer blocks than `wanted`.
  [[nodiscard]] std::span<const Block> make_blocks(Size wanted) const {
    const std::span<const Place> tokens = pass_.tokens();
    const Size splits = std::max(
        divide_up(group_, most_queries),
        std::min(divide_up(wanted, std::ssize(tokens) * heads_.kv_heads), group_ / fewest_heads));
    const Size heads = divide_up(group_, splits);
    const bool own_lists = std::ranges::any_of(entries_, [](auto& e) { return !e.chosen.empty(); });
    const Size most_tokens = own_lists ? 1 : most_queries / heads;
    const auto blocks = pass_.arena().array<Block>(std::ssize(tokens) * heads_.kv_heads * splits);
    Size count = 0;
    for (Size group = 0; group < head_count_; group += group_) {
      for (Size first = 0, end = 0; first < std::ssize(tokens); first = end) {
        while (end < std::min(std::ssize(tokens), first + most_tokens) &&
               tokens[end].segment == tokens[first].segment) {
          ++end;
        }
        for (Size head = 0; head < group_; head += heads) {
          blocks[count++] = {first, end - first, group + head, std::min(heads, group_ - head)};
        }
      }
    }
    return blocks.first(count);
  }

  template <class Visit>
  void for_parts(Size index, const Visit& visit) const {
    const Block& block = blocks_[index];
    for (const Entries& entries : entries_) {
      const Size end = visible(entries, pass_.tokens()[block.first_token + block.tokens - 1]).end;
      Size begin = visible(entries, pass_.tokens()[block.first_token]).begin;
      for (Size stop = 0; begin < end; begin = stop) {
        stop = std::min(end, round_up(begin + 1, part_entries));
        visit(Part{index, &entries, {begin, stop}});
      }
    }
  }

  // Many blocks: each is done from start to end by one thread.
  void share_blocks(Size cost) const {
    pass_.for_runs(std::ssize(blocks_), cost, [&](Size begin, Size end, Arena& arena) {
      for (Size index = begin; index < end; ++index) {
        const Arena::Scope scope(arena);
        const Block& block = blocks_[index];
        const Scratch scratch = prepare(block, arena);
        const Softmax total = start_total(block, arena);
        const Softmax state = make_state(block, arena);
        for_parts(index, [&](Part part) {
          part.result = state;
          attend_part(part, scratch);
          merge(total, state);
        });
        finish(block, total);
      }
    });
  }

  // Few blocks over a long past: the threads share their parts.
  void share_parts(Size cost) const {
    Size count = 0;
    for (Size i = 0; i < std::ssize(blocks_); ++i) for_parts(i, [&](const Part&) { ++count; });
    const auto parts = pass_.arena().array<Part>(count);
    count = 0;
    for (Size i = 0; i < std::ssize(blocks_); ++i) {
      for_parts(i, [&](Part part) {
        part.result = make_state(blocks_[i], pass_.arena());
        parts[count++] = part;
      });
    }
    pass_.for_runs(count, cost, [&](Size begin, Size end, Arena& arena) {
      while (begin < end) {
        const Arena::Scope scope(arena);
        const Size block = parts[begin].block;
        const Scratch scratch = prepare(blocks_[block], arena);
        for (; begin < end && parts[begin].block == block; ++begin)
          attend_part(parts[begin], scratch);
      }
    });
    pass_.for_runs(
        std::ssize(blocks_), cost / part_entries, [&](Size begin, Size end, Arena& arena) {
          for (Size index = begin; index < end; ++index) {
            const Softmax total = start_total(blocks_[index], arena);
            for (const Part& part : std::ranges::equal_range(parts, index, {}, &Part::block)) {
              merge(total, part.result);
            }
            finish(blocks_[index], total);
          }
        });
  }

  [[nodiscard]] Size query_row(const Block& block, Size query) const {
    return (block.first_token + query / block.heads) * head_count_ + block.first_head +
           query % block.heads;
  }

  Scratch prepare(const Block& block, Arena& arena) const {
    Scratch scratch{padded_zeros(arena, block.queries(), queries_.cols),
                    padded_zeros(arena, span_entries, queries_.cols),
                    arena.matrix(round_up(queries_.cols, padding), span_entries),
                    {},
                    arena.zeros(block.queries(), span_entries)};
    scratch.values = entries_[0].values != nullptr
                         ? padded_zeros(arena, span_entries, heads_.value_width)
                         : scratch.keys.first_cols(round_up(heads_.value_width, padding));
    for (Size q = 0; q < block.queries(); ++q) {
      kernels_.scale(queries_.row(query_row(block, q)), heads_.scale, nullptr, queries_.cols,
                     scratch.queries.row(q));
    }
    return scratch;
  }

  Softmax make_state(const Block& block, Arena& arena) const {
    const Size padded = round_up(heads_.value_width, padding);
    return {arena.array<float>(block.queries()).data(), arena.array<float>(block.queries()).data(),
            arena.matrix(block.queries(), padded + padding).first_cols(padded)};
  }

  static void clear(const Softmax& state) {
    std::fill_n(state.peak, state.values.rows, no_score);
    std::fill_n(state.sum, state.values.rows, 0.0F);
    std::fill_n(state.values.data, state.values.rows * state.values.stride, 0.0F);
  }

  Softmax start_total(const Block& block, Arena& arena) const {
    const Softmax total = make_state(block, arena);
    clear(total);
    for (Size q = 0; q < block.queries() && !heads_.sinks.empty(); ++q) {
      total.peak[q] = heads_.sinks.data[block.first_head + q % block.heads];
      total.sum[q] = 1;
    }
    return total;
  }

  // Decodes entries [begin, end) of a part into the rows from begin % span_entries on.
  void read_span(const Part& part, Size begin, Size end, const Scratch& scratch) const {
    constexpr Size ahead = 8;
    const Block& block = blocks_[part.block];
    const Entries& entries = *part.entries;
    const Size segment = pass_.tokens()[block.first_token].segment;
    const auto place = [&](Size i) {
      return Place{segment, entries.chosen.empty() ? i : entries.chosen.row(block.first_token)[i]};
    };
    const auto read = [&](const Rows& rows, Size width, Tensor out) {
      const Size first = block.first_head / group_ * width;
      for (Size i = begin; i < end; ++i) {
        if (i + ahead < part.range.end) prefetch_row(rows, place(i + ahead), first, width);
        read_row(kernels_, rows, place(i), first, width, out.row(i % span_entries));
      }
    };
    read(entries.keys, queries_.cols, scratch.keys);
    if (entries.values != nullptr) read(*entries.values, heads_.value_width, scratch.values);
  }

  void attend_part(const Part& part, const Scratch& scratch) const {
    const Block& block = blocks_[part.block];
    clear(part.result);
    std::array<Interval, most_queries> seen;
    for (Size begin = part.range.begin, end = 0; begin < part.range.end; begin = end) {
      const Size start = begin / span_entries * span_entries;
      end = std::min(part.range.end, start + span_entries);
      read_span(part, begin, end, scratch);
      for (Size t = 0; t < block.tokens; ++t) {
        const Interval range = visible(*part.entries, pass_.tokens()[block.first_token + t]);
        std::fill_n(seen.begin() + t * block.heads, block.heads,
                    Interval{range.begin - start, range.end - start});
      }
      const Size low = begin - start;
      const Size high = end - start;
      const Size first = low / padding * padding;
      const Size count = round_up(high, padding) - first;
      const Tensor columns = scratch.key_columns.first_cols(count);
      kernels_.transpose(scratch.keys.row_range(first, count), columns);
      kernels_.product(scratch.queries, columns, scratch.scores.col_range(first, count), false);
      kernels_.softmax_step(scratch.scores.first_cols(first + count), seen.data(), part.result);
      kernels_.product(scratch.scores.col_range(low, high - low),
                       scratch.values.row_range(low, high - low), part.result.values, true);
    }
  }

  void merge(const Softmax& total, const Softmax& part) const {
    for (Size q = 0; q < total.values.rows; ++q) {
      const float peak = std::max(total.peak[q], part.peak[q]);
      const std::array factors = {std::exp(total.peak[q] - peak), std::exp(part.peak[q] - peak)};
      const std::array<const float*, 2> rows = {total.values.row(q), part.values.row(q)};
      kernels_.combine(rows.data(), factors.data(), 2, total.values.cols, total.values.row(q));
      total.sum[q] = total.sum[q] * factors[0] + part.sum[q] * factors[1];
      total.peak[q] = peak;
    }
  }

  void finish(const Block& block, const Softmax& total) const {
    for (Size q = 0; q < block.queries(); ++q) {
      kernels_.scale(total.values.row(q), 1 / total.sum[q], nullptr, out_.cols,
                     out_.row(query_row(block, q)));
    }
  }

  Pass& pass_;
  const Kernels& kernels_;
  Tensor queries_;
  std::span<const Entries> entries_;
  const Heads& heads_;
  Size head_count_;
  Size group_;  // query heads on one key/value head
  Tensor out_;
  std::span<const Block> blocks_;
};

}  // namespace

Tensor attend(Pass& pass, Tensor queries, std::initializer_list<Entries> entries,
              const Heads& heads) {
  return Attention(pass, queries, {entries.begin(), entries.end()}, heads).run();
}

}  // namespace kogia
