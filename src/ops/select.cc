#include "ops/select.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>

#include "base/fail.h"
#include "ops/loss.h"
#include "ops/read_rows.h"

namespace kogia {
namespace {

constexpr Size tile_keys = 64;

// Score and index in one number: a higher score, and then a lower index, ranks higher.
using Rank = std::uint64_t;

Rank rank_of(float score, Size index) {
  const auto bits = std::bit_cast<std::uint32_t>(score + 0.0F);  // −0 counts as 0
  const std::uint32_t ordered = bits >> 31 != 0 ? ~bits : bits | 0x80000000;
  return Rank{ordered} << 32 | ~static_cast<std::uint32_t>(index);
}

std::int32_t index_of(Rank rank) { return static_cast<std::int32_t>(~rank); }

// Moves the best `count` to the front, the worst of them last.
void keep_best(std::span<Rank> ranks, Size count) {
  std::nth_element(ranks.begin(), ranks.begin() + count - 1, ranks.end(), std::greater{});
}

// A running top-k in room for twice as many, so that no score is stored for every key.
class Best {
 public:
  Best(Size count, Arena& arena) : count_(count), room_(arena.array<Rank>(2 * count)) {}

  void offer(Rank rank) {
    if (rank <= floor_) return;
    room_[held_++] = rank;
    if (held_ == std::ssize(room_)) trim();
  }

  std::span<Rank> result() {
    if (held_ > count_) trim();
    return room_.first(held_);
  }

 private:
  void trim() {
    keep_best(room_.first(held_), count_);
    held_ = count_;
    floor_ = room_[count_ - 1];
  }

  Size count_;
  std::span<Rank> room_;
  Size held_ = 0;
  Rank floor_ = 0;
};

// A score that is not finite would only spoil the choice, unseen. Training sees it in its loss.
std::span<Rank> best_in_range(const Kernels& kernels, Tensor queries, const float* weights,
                              const Rows& keys, Size segment, Interval range, Size top_k,
                              bool must_be_finite, Arena& arena) {
  const Size width = round_up(queries.cols, padding);
  const Tensor tile = padded_zeros(arena, tile_keys, width);
  const Tensor columns = arena.matrix(width, tile_keys);
  const Tensor dots = arena.matrix(queries.rows, tile_keys);
  const std::span<float> scores = arena.array<float>(tile_keys);
  Best best(top_k, arena);
  for (Size first = range.begin; first < range.end; first += tile_keys) {
    const Size count = std::min(tile_keys, range.end - first);
    for (Size i = 0; i < count; ++i) {
      read_row(kernels, keys, {segment, first + i}, 0, queries.cols, tile.row(i));
    }
    kernels.transpose(tile, columns);
    kernels.product(queries, columns.row_range(0, queries.cols), dots, false);
    kernels.relu_sum(dots, weights, scores.data());
    if (must_be_finite && !all_finite(scores.data(), count)) {
      fail("the indexer's scores are not finite: the weights hold NaN or infinity, or overflow");
    }
    for (Size i = 0; i < count; ++i) best.offer(rank_of(scores[i], first + i));
  }
  return best.result();
}

void write_choice(std::span<Rank> ranks, Size count, std::int32_t* out) {
  keep_best(ranks, count);
  std::transform(ranks.begin(), ranks.begin() + count, out, index_of);
  std::sort(out, out + count);
}

}  // namespace

Selection select(Pass& pass, Tensor queries, Tensor weights, const Rows& keys, Size top_k) {
  if (pass.lesson() != nullptr && pass.lesson()->indexer != IndexerStage::sparse) {
    return {{}, queries, weights, keys};
  }
  const std::span<const Place> tokens = pass.tokens();
  const auto visible = [&](Size t) { return (tokens[t].index + 1) / keys.stream.stride; };
  Size most = 0;
  Size scored = 0;
  for (Size t = 0; t < weights.rows; ++t) {
    most = std::max(most, visible(t));
    scored += visible(t) > top_k ? visible(t) : 0;
  }
  const auto timed =
      pass.timed("select", {static_cast<double>(std::min(most, scored) * keys.row_bytes),
                            2 * static_cast<double>(scored * weights.cols * queries.cols)});
  const Indices chosen = pass.arena().matrix<std::int32_t>(weights.rows, std::min(top_k, most));

  // A few tokens with a long past share it out in slices, and choose among the slices' best.
  const auto scope = pass.temporaries();
  const Size slices =
      std::max<Size>(std::min(divide_up(Size{4} * pass.threads(), weights.rows), most / 256), 1);
  const auto finalists =
      pass.arena().zeros<Rank>(slices > 1 ? weights.rows : 0, slices * chosen.cols);
  const Size cost = most > top_k ? queries.rows * queries.cols * most : weights.rows * most;
  pass.for_runs(weights.rows * slices, cost, [&](Size begin, Size end, Arena& arena) {
    for (Size piece = begin; piece < end; ++piece) {
      const Size t = piece / slices;
      const Size slice = piece % slices;
      if (visible(t) <= top_k) {
        if (slice == 0) std::iota(chosen.row(t), chosen.row(t) + visible(t), 0);
        continue;
      }
      const Arena::Scope piece_scope(arena);
      const Interval range{visible(t) * slice / slices, visible(t) * (slice + 1) / slices};
      const std::span<Rank> best = best_in_range(
          pass.kernels(), queries.row_range(t * weights.cols, weights.cols), weights.row(t), keys,
          tokens[t].segment, range, top_k, pass.lesson() == nullptr, arena);
      if (slices == 1) {
        write_choice(best, top_k, chosen.row(t));
      } else {
        std::ranges::copy(best, finalists.row(t) + slice * top_k);
      }
    }
  });
  pass.for_rows(finalists.rows, 20 * finalists.cols, [&](Size t) {
    if (visible(t) <= top_k) return;
    write_choice({finalists.row(t), finalists.row(t + 1)}, top_k, chosen.row(t));
  });
  return {chosen, queries, weights, keys};
}

}  // namespace kogia
