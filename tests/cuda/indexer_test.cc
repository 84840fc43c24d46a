#include "ops/attention/indexer.h"

#include <cmath>
#include <numeric>

#include "backend/cpu/cpu_backend.h"
#include "both_backends.h"
#include "ops/rope.h"

namespace kogia::test {
namespace {

using KeyLists = std::vector<std::vector<int>>;

// Two sequences of index keys, on both backends.
class IndexKeys {
 public:
  IndexKeys(Format format, Size width, Size stride, const cuda::Rules& rules = small_rules(),
            bool skips_hadamard = false)
      : streams{{.width = width,
                 .stride = stride,
                 .format = format,
                 .skips_hadamard = skips_hadamard,
                 .id = 0}},
        both(format == Format::f32 ? Precision::exact : Precision::fast, streams, rules) {}

  // Blocks of a key get scales of their own, as the transform turns its first columns.
  Values draw_keys(Size rows) {
    Values keys = both.draw(rows * streams[0].width, 0.3F);
    for (Size i = 0; i < std::ssize(keys) && streams[0].width == 128; i += 256) {
      for (Size j = 0; j < 128; ++j) keys[i + j] += keys[i + j % 32] * static_cast<float>(i % 5);
    }
    return keys;
  }

  void add_past(const std::vector<Size>& lengths, const Values& keys) {
    for (Side* side : {&both.host, &both.gpu}) {
      side->run(lengths, [&](Pass& pass) {
        store_first(pass, keys);
        return Tensor{};
      });
    }
  }

  // Each token's list. The host also leaves its scores.
  KeyLists choose(Side& side, const std::vector<Size>& lengths, Size top_k, const Values& keys,
                  const Values& queries, const Values& weights) {
    KeyLists lists;
    side.run(lengths, [&](Pass& pass) {
      const std::span<const Place> tokens = pass.plan().tokens();
      const Selection selection =
          select(pass, BothBackends::input(pass, queries, streams[0].width),
                 BothBackends::input(pass, weights, std::ssize(weights) / std::ssize(tokens)),
                 store_first(pass, keys), top_k);
      const IndexView chosen = pass.backend().to_host(selection.chosen).host<std::int32_t>();
      if (&side == &both.host) scores.clear();
      for (Size t = 0; t < std::ssize(tokens); ++t) {
        const Size count = std::min(top_k, (tokens[t].index + Size{1}) / streams[0].stride);
        lists.emplace_back(chosen.row(t), chosen.row(t) + count);
        if (&side == &both.gpu) continue;
        const std::span<const float> own = side.cpu.index_scores(pass.plan(), selection, t);
        scores.emplace_back(own.begin(), own.end());
      }
      return Tensor{};
    });
    return lists;
  }

  CacheRows store_first(Pass& pass, const Values& keys) {
    const Size rows = pass.plan().blocks(streams[0].stride).tensor.rows;
    return store(pass, streams[0],
                 BothBackends::input(pass, keys, streams[0].width).row_range(0, rows));
  }

  std::vector<CacheStream> streams;
  BothBackends both;
  std::vector<Values> scores;
};

struct IndexerCase {
  const char* name;
  Format format;
  Size width, heads, stride, top_k;
  std::vector<Size> past, tokens;
  float size = 1;  // of queries and weights
};

class GpuIndexer : public testing::TestWithParam<IndexerCase> {};

// Sums in another order may swap keys whose scores are almost equal, so lists are judged by the
// host's scores.
TEST_P(GpuIndexer, SelectsTheBestKeys) {
  const IndexerCase& c = GetParam();
  IndexKeys keys(c.format, c.width, c.stride);
  keys.add_past(c.past, keys.draw_keys(std::reduce(c.past.begin(), c.past.end()) / c.stride));
  const Size tokens = std::reduce(c.tokens.begin(), c.tokens.end());
  const Values fresh = keys.draw_keys(tokens);
  const Values queries = keys.both.draw(tokens * c.heads * c.width, c.size);
  const Values weights = keys.both.draw(tokens * c.heads, c.size);
  keys.choose(keys.both.host, c.tokens, c.top_k, fresh, queries, weights);
  const KeyLists lists = keys.choose(keys.both.gpu, c.tokens, c.top_k, fresh, queries, weights);
  for (Size t = 0; t < tokens; ++t) {
    Values& scores = keys.scores[t];
    if (scores.empty()) continue;
    ASSERT_TRUE(std::ranges::adjacent_find(lists[t], std::greater_equal{}) == lists[t].end()) << t;
    float worst = INFINITY;
    for (const int index : lists[t]) {
      worst = std::min(worst, std::exchange(scores.at(index), -INFINITY));
    }
    EXPECT_LE(std::ranges::max(scores),
              worst + 1e-5 * std::sqrt(c.heads * c.width) * c.size * c.size)
        << t;
  }
}

INSTANTIATE_TEST_SUITE_P(
    Shapes, GpuIndexer,
    testing::Values(IndexerCase{"Exact", Format::f32, 14, 11, 1, 13, {700}, {9}},
                    IndexerCase{"FirstKeys", Format::f16, 10, 70, 4, 5, {9}, {40}},
                    IndexerCase{"NarrowBlocks", Format::q8_0, 96, 3, 1, 7, {500, 2}, {3, 9}},
                    IndexerCase{"Int8", Format::q8_0, 128, 20, 1, 40, {700, 30}, {2, 13}},
                    IndexerCase{"Decode", Format::mxfp4, 128, 64, 4, 30, {9003}, {1}},
                    IndexerCase{"ShortRuns", Format::mxfp4, 128, 64, 1, 30, {300, 700}, {2, 2}},
                    IndexerCase{"Drafts", Format::mxfp4, 128, 64, 4, 9, {1100, 300}, {3, 1}},
                    IndexerCase{"Prefill", Format::mxfp4, 128, 64, 4, 9, {1015}, {19}},
                    IndexerCase{"Large", Format::mxfp4, 128, 64, 1, 20, {400}, {2}, 1e9F},
                    IndexerCase{"Tiny", Format::q8_0, 128, 64, 1, 20, {400}, {2}, 1e-9F}),
    [](const auto& one) { return one.param.name; });

// Small whole numbers give the host's very scores, and many ties. A weight of 0 ties them all.
TEST(GpuTopK, GivesTiesToTheLowerIndex) {
  struct Case {
    cuda::Rules rules;
    Size past, top_k;
  };
  for (const Case& c : {Case{small_rules(), 900, 50}, Case{small_rules(), 3001, 1},
                        Case{small_rules(), 197, 50}, Case{{.processors = 12}, 40'000, 512}}) {
    IndexKeys keys(Format::f32, 2, 1, c.rules);
    Values past = keys.both.draw(2 * c.past, 5);
    for (float& value : past) value = std::round(value);
    // The last run is short, and among the best.
    const Values fresh = {30, 1, 1, 1, 2, 2, 9, 0};
    keys.add_past({c.past}, past);
    const auto choose = [&](Side& side) {
      return keys.choose(side, {4}, c.top_k, fresh, {1, 0, 1, 2, 3, 1, 100, -1}, {1, -1, 0, 1});
    };
    EXPECT_EQ(choose(keys.both.gpu), choose(keys.both.host)) << c.past;
  }
}

struct CandidatesCase {
  const char* name;
  Format format;
  Size width, stride, top_k, block, blocks;
  std::vector<Size> past, tokens;
};

class GpuCandidates : public testing::TestWithParam<CandidatesCase> {};

// With one head, both backends have the very same scores, of which half are 0 and so tie.
TEST_P(GpuCandidates, AreFoundAndKeptToAsOnTheHost) {
  const CandidatesCase& c = GetParam();
  IndexKeys keys(c.format, c.width, c.stride, small_rules(), true);
  keys.add_past(c.past, keys.draw_keys(std::reduce(c.past.begin(), c.past.end()) / c.stride));
  const Size tokens = std::reduce(c.tokens.begin(), c.tokens.end());
  const Values fresh = keys.draw_keys(tokens);
  const std::array queries = {keys.draw_keys(tokens), keys.draw_keys(tokens)};
  const std::array weights = {keys.both.draw(tokens), keys.both.draw(tokens)};
  const auto lists_of = [&](Side& side) {
    KeyLists lists;
    side.run(c.tokens, [&](Pass& pass) {
      const CacheRows rows = keys.store_first(pass, fresh);
      Carry carry{{}};
      carry.chosen = pass.tensor(tokens, c.top_k, Format::i32);
      carry.candidates = pass.tensor(tokens, c.blocks, Format::i32);
      for (const int i : {0, 1}) {
        const Selection selection =
            select(pass, BothBackends::input(pass, queries[i], c.width),
                   BothBackends::input(pass, weights[i], 1), rows, c.top_k,
                   {&carry, i == 0 ? Candidates::finds : Candidates::within, c.block});
        const IndexView chosen = pass.backend().to_host(carry.chosen).host<std::int32_t>();
        for (Size t = 0; t < tokens; ++t) {
          const Interval seen = Entries{rows, 0, selection}.visible(pass.plan().tokens()[t].index);
          lists.emplace_back(chosen.row(t), chosen.row(t) + seen.end);
        }
      }
      return Tensor{};
    });
    return lists;
  };
  EXPECT_EQ(lists_of(keys.both.gpu), lists_of(keys.both.host));
}

INSTANTIATE_TEST_SUITE_P(
    Shapes, GpuCandidates,
    testing::Values(
        CandidatesCase{"Released", Format::mxfp4, 128, 1, 20, 8, 24, {1300, 188}, {2, 7}},
        CandidatesCase{"WideBlocks", Format::q8_0, 128, 2, 9, 24, 3, {900}, {3}},
        CandidatesCase{"OddBlocks", Format::mxfp4, 128, 1, 9, 7, 20, {800, 5}, {3, 2}},
        CandidatesCase{"LongRuns", Format::f32, 1, 1, 3, 2, 4, {5000, 1000}, {2, 2}},
        CandidatesCase{"OnlyTheNewest", Format::f16, 1, 1, 3, 5, 1, {600}, {6}},
        CandidatesCase{"FewerThanTopK", Format::f32, 1, 1, 40, 4, 3, {8}, {9}}),
    [](const auto& one) { return one.param.name; });

TEST(GpuTopK, RefusesScoresThatAreNotFinite) {
  for (const Format format : {Format::f32, Format::q8_0, Format::mxfp4}) {
    for (const int spoiled : {0, 1, 2}) {
      IndexKeys keys(format, 128, 1);
      keys.add_past({20}, keys.draw_keys(20));
      std::array inputs = {keys.draw_keys(1), keys.both.draw(128), Values{1}};
      const auto choose = [&] {
        return keys.choose(keys.both.gpu, {1}, 5, inputs[0], inputs[1], inputs[2]);
      };
      inputs[spoiled][0] = NAN;
      EXPECT_THAT(error_of(choose), testing::HasSubstr("the indexer's scores are not finite"));
      inputs[spoiled][0] = 1;
      EXPECT_EQ(choose()[0].size(), 5U);
    }
  }
}

// At V4-Flash's sizes. The queries are rounded in the launch that rotates them and stores the key.
TEST(GpuTopK, TakesTwoLaunchesThatFillTheGpu) {
  IndexKeys keys(Format::mxfp4, 128, 4, {.processors = 132});
  keys.both.gpu.caches[0].own_rows(keys.streams[0], {0, 262'143});
  keys.both.gpu.caches[0].jump(1'048'575);
  const Rope rope{{1, 0.3}};
  cuda::Queue& queue = keys.both.gpu.on_gpu->queue();
  keys.both.gpu.run({1}, [&](Pass& pass) {
    const Tensor queries = pass.tensor(64, 128);
    const CacheRows rows = store(pass, keys.streams[0], pass.tensor(1, 128));
    rotate_last(pass, queries, rope_table(pass, rope));
    select(pass, queries, pass.tensor(1, 64), rows, 512);
    EXPECT_EQ(queue.waiting(), 4);  // with the table and the row ops
    const cuda::Launch* const last = queue.newest(cuda::Kernel::choose);
    EXPECT_EQ(std::prev(last)->kernel, cuda::Kernel::score_int8);
    EXPECT_GE(std::min(last->shape.blocks, std::prev(last)->shape.blocks), 128);
    queue.abandon();
    return Tensor{};
  });
}

}  // namespace
}  // namespace kogia::test
