#include "ops/attention/indexer.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "../kernels/random_matrix.h"
#include "one_pass.h"

namespace kogia::test {
namespace {

using RowList = std::vector<std::int32_t>;

// In rising order, with ties going to the lower index. No score of −∞ is taken.
RowList best_indices(std::span<const float> scores, Size count) {
  RowList order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](int i) { return std::isinf(scores[i]); });
  std::ranges::stable_sort(order, std::greater{}, [&](int i) { return scores[i]; });
  order.resize(std::min<Size>(count, std::ssize(order)));
  std::ranges::sort(order);
  return order;
}

struct CandidateCase {
  const char* name;
  Format format;
  Size width, stride, top_k, block, blocks, tokens;
};

class CandidateShapes : public testing::TestWithParam<CandidateCase> {
 protected:
  // What the second indexer's scores come to, given the first one's.
  static Floats within_candidates(std::span<const float> first, std::span<const float> second) {
    const CandidateCase& c = GetParam();
    Floats peaks(divide_up(std::ssize(first), c.block), -1e30F);
    for (Size i = 0; i < std::ssize(first); ++i)
      peaks[i / c.block] = std::max(peaks[i / c.block], first[i]);
    if (!peaks.empty()) peaks.back() = 1e30F;
    const RowList blocks = best_indices(peaks, c.blocks);
    Floats scores(second.begin(), second.end());
    for (Size i = 0; i < std::ssize(scores); ++i) {
      if (!std::ranges::binary_search(blocks, i / c.block)) scores[i] = -INFINITY;
    }
    return scores;
  }

  void check_token(Pass& pass, const std::array<Selection, 3>& selections, Size t) {
    const Selection& finder = selections[0];
    const Selection& later = selections[1];
    const Selection& shared = selections[2];
    const auto scores_of = [&](Selection all) {
      all.candidates = {};
      return cpu.index_scores(pass.plan(), all, t);
    };
    const auto list_of = [&](const Selection& selection) {
      const Size count =
          Entries{finder.keys, 0, selection}.visible(pass.plan().tokens()[t].index).end;
      RowList list(count);
      std::iota(list.begin(), list.end(), 0);
      if (!selection.chosen.empty())
        std::copy_n(selection.chosen.host<std::int32_t>().row(t), count, list.begin());
      return list;
    };
    const Floats expected = within_candidates(scores_of(finder), scores_of(later));
    EXPECT_EQ(list_of(finder), best_indices(scores_of(finder), GetParam().top_k));
    EXPECT_EQ(list_of(later), best_indices(expected, GetParam().top_k));
    EXPECT_EQ(list_of(shared), list_of(later));
    EXPECT_TRUE(std::ranges::equal(cpu.index_scores(pass.plan(), later, t), expected));
  }

  CpuBackend cpu{default_kernels(), 3, Precision::fast};
};

// Small whole numbers make many ties. The short passes have their keys cut into slices.
TEST_P(CandidateShapes, AgreeWithAStableSort) {
  constexpr Size heads = 3;
  const CandidateCase& c = GetParam();
  const CacheStream stream{
      .width = c.width, .stride = c.stride, .format = c.format, .skips_hadamard = true, .id = 0};
  std::mt19937 random(3);
  SequenceCache cache({&stream, 1});
  for (const Size length : {Size{3}, c.tokens, Size{1}, Size{1}, Size{5}}) {
    const std::vector<TokenId> ids(length);
    const Segment segment{&cache, ids};
    const StepScope step(cpu, length);
    Pass pass(step, {&segment, 1});
    const auto draw = [&](Size rows, Size cols) {
      const FloatView x = pass.arena().matrix(rows, cols);
      std::generate_n(x.data, rows * cols, [&] { return static_cast<float>(random() % 9) - 4; });
      return Tensor::of(x);
    };
    const CacheRows keys =
        store(pass, stream, draw(pass.plan().blocks(c.stride).tensor.rows, c.width));
    Carry carry{{}};
    carry.candidates = pass.tensor(length, c.blocks, Format::i32);
    const auto choose = [&](Candidates use) {
      const Tensor queries = draw(length * heads, c.width);
      return select(pass, queries, draw(length, heads), keys, c.top_k, {&carry, use, c.block});
    };
    const Selection finder = choose(Candidates::finds);
    carry.chosen = pass.tensor(length, c.top_k, Format::i32);
    const Selection later = choose(Candidates::within);
    const Selection shared = same_selection(pass, stream, {&carry, Candidates::within, c.block});
    for (Size t = 0; t < length && !HasFailure(); t += t < 80 ? 1 : 37) {
      SCOPED_TRACE(cache.length() + t);
      check_token(pass, {finder, later, shared}, t);
    }
    cache.advance(length);
  }
}

INSTANTIATE_TEST_SUITE_P(
    Select, CandidateShapes,
    testing::Values(CandidateCase{"Released", Format::mxfp4, 128, 1, 20, 8, 40, 1100},
                    CandidateCase{"OddBlocks", Format::f32, 2, 2, 9, 7, 5, 1500},
                    CandidateCase{"BlocksOfOne", Format::f16, 3, 1, 4, 1, 11, 700},
                    CandidateCase{"BlocksPastAPage", Format::q8_0, 32, 1, 30, 300, 3, 1400},
                    CandidateCase{"OnlyTheNewest", Format::f32, 2, 1, 3, 5, 1, 600},
                    CandidateCase{"FewerThanTopK", Format::f32, 2, 1, 40, 4, 3, 600},
                    CandidateCase{"AboutTopK", Format::f32, 2, 1, 10, 4, 3, 600}),
    [](const auto& one) { return one.param.name; });

// A key that is not finite is an error wherever it is scored.
TEST(Select, ReadsNoKeyOutsideTheCandidates) {
  const CacheStream stream{.width = 1, .id = 0};
  Floats keys(1000, NAN);
  std::ranges::copy(Floats{1, 9, 2, 3}, keys.begin() + 400);
  std::ranges::copy(Floats{4, 8, 7, 5}, keys.begin() + 996);
  OnePass past(std::vector<TokenId>(999), 0, {&stream, 1});
  store(past.pass, stream, view(keys, 1).row_range(0, 999));
  past.cache.advance(999);
  const Segment last{&past.cache, std::span(past.ids).first(1)};
  Pass pass(past.step, {&last, 1});
  const CacheRows rows = store(pass, stream, view(keys, 1).row_range(999, 1));
  RowList blocks = {100, 249};
  Carry carry{{}};
  carry.candidates = Tensor::of<std::int32_t>({blocks.data(), 1, 2, 2});
  Floats one = {1};
  const auto choose = [&](Candidates use) {
    return select(pass, view(one, 1), view(one, 1), rows, 3, {&carry, use, 4}).chosen;
  };
  EXPECT_THAT(values_of<std::int32_t>(choose(Candidates::within)),
              testing::ElementsAre(401, 997, 998));
  EXPECT_THROW(choose(Candidates::none), Error);
}

}  // namespace
}  // namespace kogia::test
