// The GPU's draws against the CPU's.

#include "ops/sample.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/cpu/distribution.h"
#include "both_backends.h"
#include "kogia/generate.h"

namespace kogia::test {
namespace {

using testing::ElementsAre;

class GpuSample : public testing::Test {
 protected:
  using Words = std::vector<std::int32_t>;

  // A draw with all that it points to.
  struct Row {
    Values logits;
    SamplingOptions options{};
    std::vector<SeenToken> seen{};
    std::vector<TokenId> recent{};
    std::vector<bool> allowed{};
    Draw plain{};

    Draw on(Backend& backend) {
      Draw draw = plain;
      draw.options = &options;
      draw.seen = seen;
      draw.recent = backend.table(Tensor::of(IndexView{recent.data(), std::ssize(recent), 1, 1}));
      if (!allowed.empty()) draw.allowed = &allowed;
      return draw;
    }
  };

  // Each row's results, without the words that it did not ask for.
  static std::vector<Words> results(Side& side, std::span<Row> rows) {
    Values logits;
    for (const Row& row : rows) logits.insert(logits.end(), row.logits.begin(), row.logits.end());
    const Values bits = side.run({1}, [&](Pass& pass) {
      std::vector<Draw> draws(rows.size());
      std::ranges::transform(rows, draws.begin(), [&](Row& row) { return row.on(pass.backend()); });
      return sample(pass, BothBackends::input(pass, logits, std::ssize(rows[0].logits)), draws);
    });
    std::vector<Words> all;
    for (auto next = bits.begin(); const Row& row : rows) {
      Words& words = all.emplace_back(Drawn::words_for({&row.plain, 1}));
      std::transform(next, next + std::ssize(words), words.begin(),
                     [](float word) { return std::bit_cast<std::int32_t>(word); });
      next += std::ssize(bits) / std::ssize(rows);
    }
    return all;
  }

  std::vector<TokenId> ids(std::span<Row> rows) {
    std::vector<TokenId> all;
    for (const Words& words : results(both.gpu, rows)) all.push_back(words[0]);
    return all;
  }

  template <class T>
  T any_of(std::initializer_list<T> choices) {
    return choices.begin()[both.random() % choices.size()];
  }
  bool one_in(unsigned count) { return both.random() % count == 0; }

  Row random_row(Size vocabulary) {
    Row row{both.draw(vocabulary, any_of({0.01F, 1.0F, 4.0F, 30.0F}))};
    if (one_in(4)) {
      for (float& logit : row.logits) logit = std::round(logit);
    }
    SamplingOptions& options = row.options;
    options = {.temperature = any_of({0.0, 0.3, 1.0, 1.0, 5.0}),
               .top_k = any_of<Size>({0, 0, 0, 1, 20, 3000}),
               .top_p = any_of({1.0, 1.0, 0.953, 0.413, 0.0}),
               .min_p = any_of({0.0, 0.0, 0.05})};
    // Penalties matter only to the likeliest tokens.
    std::vector<TokenId> order(vocabulary);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{}, [&](TokenId id) { return row.logits[id]; });
    const auto likely = [&] { return order[both.random() % std::min<Size>(vocabulary, 6)]; };
    if (one_in(2)) {
      options.repetition_penalty = any_of({1.0, 0.5, 2.0});
      options.presence_penalty = any_of({0.0, 1.5});
      options.frequency_penalty = any_of({0.0, -0.25, 0.5});
      if (one_in(2)) options.repetition_window = any_of<Size>({0, 1, 2, 5});
      for (Size i = 0; i < std::min<Size>(vocabulary, 600); i += 2) {
        const auto age = static_cast<std::int32_t>(i / 2);
        row.seen.push_back({order[i], 1000 - age, any_of({0, 1, 3})});
      }
      row.plain.length = 1000;
      row.recent.resize(any_of({0, 1, 4}));
      std::ranges::generate(row.recent, likely);
    }
    if (one_in(3)) options.logit_bias = {{likely(), -100}, {order.back(), 2.5}};
    if (one_in(3)) {
      row.allowed.resize(vocabulary - vocabulary / 7);
      const auto rarity = any_of({2U, 500U});
      std::generate(row.allowed.begin(), row.allowed.end(), [&] { return one_in(rarity); });
      row.allowed.back() = true;
    }
    row.plain.random = static_cast<double>(both.random()) * 0x1p-32;
    if (one_in(3)) row.plain.logprobs = std::min(vocabulary, any_of<Size>({0, 3, 100}));
    return row;
  }

  // That the CPU draws this id too, with a random number that differs by no more than rounding.
  void expect_drawn(Row& row, TokenId id) {
    Arena arena;
    const Distribution kept(row.logits, row.on(both.host.cpu), arena);
    EXPECT_TRUE(std::ranges::binary_search(kept.ids(), id)) << id;
    EXPECT_GE(id, kept.at(row.plain.random - 2e-6));
    EXPECT_LE(id, kept.at(row.plain.random + 2e-6));
  }

  BothBackends both{Precision::fast};
};

// Logits are whole numbers, so that the best is shared.
TEST_F(GpuSample, IsGreedyAsTheHostIs) {
  for (const Size vocabulary : {1, 67, 9000}) {
    std::vector<Row> rows(5);
    for (Row& row : rows) {
      row.logits = both.draw(vocabulary);
      for (float& logit : row.logits) logit = std::round(logit) - 9;
    }
    rows[3].logits[0] = -INFINITY;
    rows[4].logits.back() = NAN;
    EXPECT_EQ(results(both.gpu, rows), results(both.host, rows));
  }
}

TEST_F(GpuSample, DrawsAsTheHostDoesWithAnyOptions) {
  for (const auto& [vocabulary, count] :
       {std::pair<Size, int>{1, 8}, {67, 120}, {2049, 60}, {6001, 60}, {129'280, 3}}) {
    std::vector<Row> rows(count);
    for (Row& row : rows) row = random_row(vocabulary);
    const std::vector<Words> own = results(both.gpu, rows);
    const std::vector<Words> expected = results(both.host, rows);
    for (int t = 0; t < count; ++t) {
      SCOPED_TRACE(testing::Message() << "row " << t << " of " << vocabulary);
      const Drawn drawn{own[t].data()};
      const Drawn on_host{expected[t].data()};
      expect_drawn(rows[t], drawn.id());
      for (Size i = 0; i <= rows[t].plain.logprobs.value_or(-1); ++i) {
        // The CPU ranks logprobs, which are coarser than logits.
        const float difference = rows[t].logits[drawn.id(i)] - rows[t].logits[on_host.id(i)];
        EXPECT_NEAR(drawn.logprob(i), on_host.logprob(i) + difference, 3e-5);
        EXPECT_TRUE(i == 0 || drawn.id(i) == on_host.id(i) ||
                    (difference != 0 && std::abs(difference) < 2e-6));
      }
    }
  }
}

TEST_F(GpuSample, GivesARowTheSameBitsInAnyBatch) {
  std::vector<Row> rows(20);
  for (Row& row : rows) row = random_row(4500);
  const std::vector<Words> together = results(both.gpu, rows);
  for (std::size_t t = 0; t < rows.size(); ++t) {
    EXPECT_EQ(results(both.gpu, {&rows[t], 1})[0], together[t]) << t;
  }
}

// More tie than a block keeps in shared memory. The first and the last random number find the ends.
TEST_F(GpuSample, CutsAmongEqualLogitsAsTheHostDoes) {
  const auto ends = [&](const SamplingOptions& options) {
    std::vector<Row> rows(2, {Values(5000, 2), options});
    for (Row& row : rows) row.logits[0] = row.logits.back() = 1;
    rows[1].plain.random = 1 - 0x1p-53;
    EXPECT_EQ(results(both.gpu, rows), results(both.host, rows));
    return ids(rows);
  };
  EXPECT_THAT(ends({.temperature = 1}), ElementsAre(0, 4999));
  EXPECT_THAT(ends({.temperature = 1, .top_k = 3}), ElementsAre(1, 4998));
  EXPECT_THAT(ends({.temperature = 1, .top_k = 3, .top_p = 0.5}), ElementsAre(1, 2499));
  EXPECT_THAT(ends({.temperature = 1, .top_p = 0.5}), ElementsAre(1, 2500));
  EXPECT_THAT(ends({.temperature = 1, .min_p = 1}), ElementsAre(1, 4998));
}

TEST_F(GpuSample, ExtremesLeaveTheLikeliestToken) {
  constexpr float huge = std::numeric_limits<float>::max();
  std::vector<Row> rows = {
      {{1, 3, 2}, {.temperature = 1e-300}},
      {{1, 3, 2}, {.temperature = 1e-300, .top_k = 2, .top_p = 0.9}},
      {{1, 3, 2}, {.temperature = 1e300, .top_k = 1}},
      {{-huge, huge, 0}, {.temperature = 1e300, .top_k = 1}},
      {{-huge, huge, 0}, {.repetition_penalty = 1e-300, .temperature = 1, .top_p = 0.9}},
  };
  rows.back().seen = {{1, 1, 0}, {2, 2, 0}};
  rows.back().plain.length = 2;
  for (const double random : {0.0, 0.999}) {
    for (Row& row : rows) row.plain.random = random;
    EXPECT_THAT(ids(rows), testing::Each(1));
  }
}

TEST_F(GpuSample, SeesWhatIsNotFiniteEvenUnderAMask) {
  std::vector<Row> rows(3, {both.draw(3000), {.temperature = 1, .top_k = 5}});
  for (Row& row : rows) row.allowed = {false, true};
  rows[0].logits[2500] = NAN;
  rows[2].logits[0] = -INFINITY;
  rows[2].plain.logprobs = 2;
  EXPECT_THAT(ids(rows), ElementsAre(not_finite, 1, not_finite));
}

}  // namespace
}  // namespace kogia::test
