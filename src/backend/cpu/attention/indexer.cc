#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/stored_rows.h"
#include "base/fail.h"
#include "tensor/numbers.h"

namespace kogia {
namespace {

constexpr Size tile_keys = 64;
constexpr Size tile_queries = 1024;  // tokens × heads that share each unpacked tile of keys

// Score and index in one number: a higher score, and then a lower index, ranks higher.
using Rank = std::uint64_t;

Rank rank_of(float score, Size index) {
  const auto bits = std::bit_cast<std::uint32_t>(score + 0.0F);  // −0 counts as 0
  const std::uint32_t ordered = bits >> 31 != 0 ? ~bits : bits | 0x80000000;
  return Rank{ordered} << 32 | ~static_cast<std::uint32_t>(index);
}

float score_of(Rank rank) {
  const auto ordered = static_cast<std::uint32_t>(rank >> 32);
  return std::bit_cast<float>(ordered >> 31 != 0 ? ordered ^ 0x80000000 : ~ordered);
}

std::int32_t index_of(Rank rank) { return static_cast<std::int32_t>(~rank); }

// Moves the best `count` to the front, the worst of them last. Most of std::nth_element's time goes
// into mispredicted branches, so it only gets what a few partitions without any leave.
void keep_best(std::span<Rank> ranks, Size count) {
  Rank* begin = ranks.data();
  Rank* end = begin + ranks.size();
  Rank* const last_kept = begin + count - 1;
  for (int round = 0; round < 12 && end - begin > 16; ++round) {
    const auto [low, high] = std::minmax(begin[0], end[-1]);
    const Rank pivot = std::clamp(begin[(end - begin) / 2], low, high);
    Rank* cut = begin;
    for (Rank& rank : std::span(begin, end)) {
      std::swap(rank, *cut);
      cut += *cut > pivot ? 1 : 0;
    }
    (cut <= last_kept ? begin : end) = cut;
  }
  std::nth_element(begin, last_kept, end, std::greater{});
}

// A running top-k in room for twice as many, so that no score is stored for every key.
class Best {
 public:
  Best() = default;
  Best(Size count, Arena& arena) : count_(count), room_(arena.array<Rank>(2 * count)) {}

  void offer(std::span<const float> scores, Size first_index) {
    // Far into a long past, few are hopeful, so they are looked for eight at a time.
    std::array<std::uint8_t, tile_keys> hopeful{};
    std::ranges::transform(scores, hopeful.begin(),
                           [floor = floor_score_](float score) { return score < floor ? 0 : 1; });
    for (Size first = 0; std::uint64_t flags : std::bit_cast<Octets>(hopeful)) {
      for (; flags != 0; flags &= flags - 1) {
        const Size i = first + std::countr_zero(flags) / 8;
        room_[held_] = rank_of(scores[i], first_index + i);
        held_ += room_[held_] > floor_ ? 1 : 0;
        if (held_ == std::ssize(room_)) trim();
      }
      first += 8;
    }
  }

  std::span<Rank> result() {
    if (held_ > count_) trim();
    return room_.first(held_);
  }

 private:
  using Octets = std::array<std::uint64_t, tile_keys / 8>;

  void trim() {
    keep_best(room_.first(held_), count_);
    held_ = count_;
    floor_ = room_[count_ - 1];
    floor_score_ = score_of(floor_);
  }

  Size count_ = 0;
  std::span<Rank> room_;
  Size held_ = 0;
  Rank floor_ = 0;
  float floor_score_ = -INFINITY;
};

// The same for blocks of keys, each of which counts as its best. Scores come in order, from the
// start of a block.
class BestBlocks {
 public:
  BestBlocks() = default;
  BestBlocks(Size count, Size rows, Size first_key, Arena& arena)
      : best_(count, arena), rows_(rows), left_(rows), block_(first_key / rows) {}

  void offer(std::span<const float> scores) {
    std::array<float, tile_keys> peaks{};
    Size count = 0;
    float peak = peak_;
    while (!scores.empty()) {
      const Size taken = std::min<Size>(left_, std::ssize(scores));
      for (const float score : scores.first(taken)) peak = std::max(peak, score);
      scores = scores.subspan(taken);
      left_ -= taken;
      if (left_ > 0) break;
      peaks[count++] = std::exchange(peak, -INFINITY);
      left_ = rows_;
    }
    peak_ = peak;
    best_.offer(std::span(peaks).first(count), std::exchange(block_, block_ + count));
  }

  std::span<Rank> result() { return best_.result(); }

 private:
  Best best_;
  Size rows_ = 0;
  Size left_ = 0;  // keys of the current block
  Size block_ = 0;
  float peak_ = -INFINITY;
};

// The `count` best indices for each token, in rising order. A token's keys may come in slices,
// whose own best are then its finalists.
class Ranking {
 public:
  Ranking(IndexView out, Size count, Size slices, Arena& arena)
      : out_(out),
        count_(count),
        finalists_(arena.zeros<Rank>(slices > 1 && count > 0 ? out.rows : 0, slices * count)) {}

  void add(Size token, Size slice, std::span<Rank> best) const {
    if (finalists_.rows == 0) return write(token, best);
    std::ranges::copy(best, finalists_.row(token) + slice * count_);
  }

  void finish(Size token) const {
    if (finalists_.rows == 0) return;
    Rank* const first = finalists_.row(token);
    write(token, {first, std::remove(first, finalists_.row(token + 1), 0)});
  }

  [[nodiscard]] Size cost() const { return finalists_.rows > 0 ? 20 * finalists_.cols : 0; }

 private:
  void write(Size token, std::span<Rank> ranks) const {
    std::int32_t* const out = out_.row(token);
    keep_best(ranks, count_);
    std::transform(ranks.begin(), ranks.begin() + count_, out, index_of);
    std::sort(out, out + count_);
  }

  IndexView out_;
  Size count_;
  View<Rank> finalists_;
};

// Some neighbouring tokens of one sequence, each of which has keys to score. A token that keeps to
// its candidates is alone, and its keys are numbered by their places among those.
struct Group {
  Size first = 0;
  Size tokens = 0;
};

using KeyRun = std::span<const std::byte>;  // rows that lie together

struct Scan {
  Scan(CpuBackend& backend, const StepPlan& step, const Selection& indexer, Size wanted,
       bool is_lenient)
      : cpu(backend),
        plan(step),
        queries(indexer.queries.host()),
        weights(indexer.weights.host()),
        keys(indexer.keys),
        candidates(indexer.candidates),
        lists(candidates.lists.host<std::int32_t>()),
        top_k(wanted),
        lenient(is_lenient) {}

  CpuBackend& cpu;
  const StepPlan& plan;
  FloatView queries;
  FloatView weights;
  const CacheRows& keys;
  const CandidateBlocks& candidates;
  IndexView lists;
  Size top_k;
  bool lenient;

  [[nodiscard]] Size heads() const { return weights.cols; }
  [[nodiscard]] Size visible(Size t) const {
    return (plan.tokens()[t].index + 1) / keys.stream.stride;
  }
  [[nodiscard]] Size eligible(Size t) const { return candidates.eligible(visible(t)); }
  [[nodiscard]] bool is_limited(Size t) const { return candidates.limits(visible(t)); }
  [[nodiscard]] bool ranks_keys(Size t) const { return eligible(t) > top_k; }
  [[nodiscard]] bool ranks_blocks(Size t) const {
    return candidates.finds(visible(t)) && lists.cols > 1;
  }
  [[nodiscard]] bool has_scores(Size t) const { return ranks_keys(t) || ranks_blocks(t); }
  [[nodiscard]] Size newest_block(Size t) const { return (visible(t) - 1) / candidates.rows; }
  [[nodiscard]] Size row_of(Size t, Size place) const {
    if (!is_limited(t)) return place;
    return lists.row(t)[place / candidates.rows] * candidates.rows + place % candidates.rows;
  }

  [[nodiscard]] std::span<Group> groups() const {
    const auto room = cpu.arena().array<Group>(weights.rows);
    Size count = 0;
    for (Size t = 0; t < weights.rows; ++t) {
      if (!has_scores(t)) continue;
      const bool joins = count > 0 && (room[count - 1].tokens + 1) * heads() <= tile_queries &&
                         plan.tokens()[room[count - 1].first].segment == plan.tokens()[t].segment &&
                         !is_limited(t);
      if (!joins) room[count++] = {t, 0};
      ++room[count - 1].tokens;
    }
    return room.first(count);
  }

  Packed pack_queries(Group group, Arena& arena) const {
    const FloatView own = arena.matrix(group.tokens * heads(), queries.cols);
    for (Size row = 0; row < own.rows; ++row) {
      std::copy_n(queries.row(group.first * heads() + row), own.cols, own.row(row));
      if (keys.stream.has_hadamard()) hadamard(own.row(row), own.cols);
    }
    return cpu.kernels.pack_queries(keys.stream.format, own, arena);
  }

  // Calls visit(its keys' indices, their rows, the next tile's or null) for each tile of a range.
  template <class Visit>
  void for_stored_tiles(Size segment, Interval range, const Visit& visit) const {
    for (Size first = range.begin, end = 0; first < range.end; first = end) {
      end = std::min({range.end, first + tile_keys, round_up(first + 1, keys.page_rows)});
      visit(Interval{first, end}, keys.row({segment, first}),
            end < range.end ? keys.row({segment, end}) : nullptr);
    }
  }

  // Where some of a token's candidates lie, in runs that each belong to one tile.
  std::span<const KeyRun> runs_of(Size token, Interval range, Arena& arena) const {
    const Size segment = plan.tokens()[token].segment;
    const Size length = range.end - range.begin;
    // Each ends a block, a tile or a page, and a block may cross one more page than it fills.
    const std::span<KeyRun> room = arena.array<KeyRun>(
        2 * (length / candidates.rows + 2) + length / tile_keys + length / keys.page_rows);
    Size count = 0;
    for (Size place = range.begin, block = place / candidates.rows; place < range.end; ++block) {
      const Size end = std::min(range.end, (block + 1) * candidates.rows);
      const Size shift = (lists.row(token)[block] - block) * candidates.rows;
      for (Size rows = 0; place < end; place += rows) {
        const Place row{segment, place + shift};
        rows = std::min({end - place, tile_keys - (place - range.begin) % tile_keys,
                         Size{keys.page_rows - row.index % keys.page_rows}});
        room[count++] = KeyRun(keys.row(row), rows * keys.row_bytes);
      }
    }
    return room.first(count);
  }

  // As for_stored_tiles, with each tile's runs copied together. They are scattered, so the
  // processor cannot guess the next ones.
  template <class Visit>
  void for_gathered_tiles(Size token, Interval range, Arena& arena, const Visit& visit) const {
    constexpr Size ahead = 8;
    const std::span<const KeyRun> runs = runs_of(token, range, arena);
    std::byte* const tile = arena.bytes(tile_keys * keys.row_bytes);
    for (Size first = range.begin, i = 0; first < range.end; first += tile_keys) {
      const Interval own{first, std::min(range.end, first + tile_keys)};
      for (std::byte* to = tile; to < tile + (own.end - own.begin) * keys.row_bytes; ++i) {
        const KeyRun later = runs[std::min<Size>(i + ahead, std::ssize(runs) - 1)];
        for (std::size_t at = 0; at < later.size(); at += 64) __builtin_prefetch(&later[at]);
        __builtin_prefetch(&later.back());
        to = std::ranges::copy(runs[i], to).out;
      }
      visit(own, tile, nullptr);
    }
  }

  // Calls take(token within the group, its scores for a tile of keys, the first key's index).
  template <class Take>
  void for_scores(Group group, Interval range, Arena& arena, const Take& take) const {
    const Packed packed = pack_queries(group, arena);
    const FloatView scores = arena.matrix(group.tokens, tile_keys);
    const auto score = [&](Interval own, const std::byte* rows, const std::byte* next) {
      const Weight tile{keys.stream.format, own.end - own.begin, queries.cols, rows};
      cpu.kernels.score_keys(
          {&tile, &packed, weights.row_range(group.first, group.tokens), scores, next}, arena);
      for (Size i = 0; i < group.tokens; ++i) {
        const Size count = std::clamp<Size>(eligible(group.first + i) - own.begin, 0, tile.rows);
        // A score that is not finite would only spoil the choice, unseen.
        if (!lenient && !all_finite(scores.row(i), count)) {
          fail(
              "the indexer's scores are not finite: the weights hold NaN or infinity, or overflow");
        }
        take(i, std::span<const float>(scores.row(i), count), own.begin);
      }
    };
    if (is_limited(group.first)) return for_gathered_tiles(group.first, range, arena, score);
    for_stored_tiles(plan.tokens()[group.first].segment, range, score);
  }

  struct Bests {
    Best keys;
    BestBlocks blocks;
    Size ranked_keys = 0;  // those before this index count
    Size ranked_in_blocks = 0;
  };

  // Each token's best among some keys, which are whole blocks if it finds candidates.
  std::span<Bests> best_in_range(Group group, Interval range, Arena& arena) const {
    const std::span<Bests> best = arena.array<Bests>(group.tokens);
    for (Size t = group.first; Bests & own : best) {
      own = {};
      if (ranks_keys(t)) {
        own.keys = Best(top_k, arena);
        own.ranked_keys = eligible(t);
      }
      if (ranks_blocks(t)) {
        own.blocks = BestBlocks(lists.cols - 1, candidates.rows, range.begin, arena);
        own.ranked_in_blocks = newest_block(t) * candidates.rows;
      }
      ++t;
    }
    for_scores(group, range, arena, [&](Size i, std::span<const float> scores, Size first) {
      Bests& own = best[i];
      if (first < own.ranked_keys) own.keys.offer(scores, first);
      if (first >= own.ranked_in_blocks) return;
      own.blocks.offer(
          scores.first(std::min<Size>(std::ssize(scores), own.ranked_in_blocks - first)));
    });
    return best;
  }

  // Few tokens with a long past share it out in slices, and choose among the slices' best. Threads
  // take runs of slices, so there are fewer of those bests than slices.
  void rank(IndexView chosen, Size most, Size cost) const {
    const Arena::Scope scope(cpu.arena());
    const std::span<const Group> all = groups();
    if (all.empty()) return;
    const Size tiles = divide_up(most, tile_keys);
    const Size slices =
        std::clamp<Size>(divide_up(cpu.wanted_pieces(), std::ssize(all)), 1, divide_up(tiles, 4));
    const bool finds = candidates.use == Candidates::finds;
    const Ranking of_keys(chosen, top_k, slices, cpu.arena());
    const Ranking of_blocks(lists, finds ? lists.cols - 1 : 0, slices, cpu.arena());
    cpu.for_runs(std::ssize(all) * slices, cost, [&](Size begin, Size end, Arena& own) {
      for (Size piece = begin, stop = 0; piece < end; piece = stop) {
        const Arena::Scope piece_scope(own);
        stop = std::min(end, round_up(piece + 1, slices));
        const Group group = all[piece / slices];
        const Size slice = piece % slices;
        const auto edge = [&](Size i) {
          return std::min(round_up(tiles * i / slices * tile_keys, finds ? candidates.rows : 1),
                          eligible(group.first + group.tokens - 1));
        };
        const std::span<Bests> best =
            best_in_range(group, {edge(slice), edge(slice + stop - piece)}, own);
        for (Size i = 0, t = group.first; i < group.tokens; ++i, ++t) {
          if (ranks_keys(t)) of_keys.add(t, slice, best[i].keys.result());
          if (ranks_blocks(t)) of_blocks.add(t, slice, best[i].blocks.result());
        }
      }
    });
    cpu.for_rows(2 * weights.rows, (of_keys.cost() + of_blocks.cost()) / 2, [&](Size i) {
      if (i % 2 == 0 && ranks_keys(i / 2)) of_keys.finish(i / 2);
      if (i % 2 == 1 && ranks_blocks(i / 2)) of_blocks.finish(i / 2);
    });
  }
};

}  // namespace

Tensor CpuBackend::select(const StepPlan& plan, const Selection& indexer, Size top_k,
                          bool lenient) {
  const Scan scan(*this, plan, indexer, top_k, lenient);
  const CacheRows& keys = indexer.keys;
  const Size tokens = scan.weights.rows;
  Size most = 0;
  Size scored = 0;
  for (Size t = 0; t < tokens; ++t) {
    most = std::max(most, scan.eligible(t));
    scored += scan.has_scores(t) ? scan.eligible(t) : 0;
  }
  const Size cost = scored * scan.heads() * indexer.queries.cols;
  Effort effort{static_cast<double>(std::min(most, scored) * keys.row_bytes)};
  (in_blocks(keys.stream.format) ? effort.int8_operations : effort.float_operations) =
      2 * static_cast<double>(cost);
  const auto timing = timed("select", effort);
  const Size count = std::min(top_k, most);
  const IndexView chosen = indexer.chosen.empty()
                               ? arena().matrix<std::int32_t>(tokens, count)
                               : indexer.chosen.host<std::int32_t>().first_cols(count);
  scan.rank(chosen, most, cost);
  for_rows(tokens, count, [&](Size t) {
    const std::span own(chosen.row(t), std::min(count, scan.eligible(t)));
    if (!scan.ranks_keys(t)) std::iota(own.begin(), own.end(), 0);
    if (scan.is_limited(t)) {
      for (std::int32_t& place : own) place = static_cast<std::int32_t>(scan.row_of(t, place));
    } else if (scan.candidates.finds(scan.visible(t))) {
      scan.lists.row(t)[scan.lists.cols - 1] = static_cast<std::int32_t>(scan.newest_block(t));
    }
  });
  return Tensor::of(chosen);
}

std::span<const float> CpuBackend::index_scores(const StepPlan& plan, const Selection& indexer,
                                                Size token) {
  const Scan scan(*this, plan, indexer, 0, false);
  const std::span<float> all = arena().array<float>(scan.visible(token));
  std::ranges::fill(all, -INFINITY);
  const Arena::Scope scope(arena());
  scan.for_scores({token, 1}, {0, scan.eligible(token)}, arena(),
                  [&](Size /*i*/, std::span<const float> scores, Size place) {
                    for (const float score : scores) all[scan.row_of(token, place++)] = score;
                  });
  return all;
}

}  // namespace kogia
