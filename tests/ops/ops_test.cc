// Edge cases that whole-model parity does not reach.

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "one_pass.h"
#include "ops/elementwise.h"
#include "ops/hyper.h"
#include "ops/rotate.h"
#include "ops/route.h"
#include "ops/select.h"

namespace kogia::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;

TEST(Swiglu, ClampsTheGateFromAboveAndUpFromBothSides) {
  OnePass one({0});
  Floats gate = {50, -50};
  Floats up = {-50, 50};
  const auto silu = [](float x) { return x / (1 + std::exp(-x)); };
  EXPECT_THAT(values_of(swiglu(one.pass, view(gate, 2), view(up, 2), 10)),
              ElementsAre(FloatNear(silu(10) * -10, 1e-4F), FloatNear(silu(-50) * 10, 1e-24F)));
}

TEST(Swiglu, DoesNotClampInfinityAway) {
  OnePass one({0});
  Floats gate = {INFINITY, 1, 1};
  Floats up = {1, INFINITY, -INFINITY};
  EXPECT_THAT(values_of(swiglu(one.pass, view(gate, 3), view(up, 3), 10)),
              ElementsAre(INFINITY, INFINITY, -INFINITY));
}

TEST(Route, VeryLowLogitsGiveNoNotANumber) {
  OnePass one({0});
  Floats logits(4, -200);
  const std::array<std::int32_t, 2> row = {3, 1};
  const Weight table{Format::i32, 1, 2, std::as_bytes(std::span(row)).data()};
  for (const auto score :
       {RouterScore::softmax, RouterScore::sigmoid, RouterScore::sqrt_softplus}) {
    const RouterConfig config{.score = score, .experts = 4, .chosen = 2, .normalised = true};
    const Routes learned = route(one.pass, view(logits, 4), config, {}, 0);
    const Routes hashed = route_by_id(one.pass, view(logits, 4), config, table, 0);
    EXPECT_THAT(values_of(learned.experts), ElementsAre(0, 1));
    EXPECT_THAT(values_of(hashed.experts), ElementsAre(1, 3));
    const float expected = score == RouterScore::softmax ? 0.5F : 0;
    EXPECT_THAT(values_of(learned.weights), Each(FloatNear(expected, 1e-6F)));
    EXPECT_THAT(values_of(hashed.weights), Each(FloatNear(expected, 1e-6F)));
  }
}

TEST(Route, SoftplusHoldsAtBothEnds) {
  OnePass one({0});
  Floats logits = {-20, 100};
  const RouterConfig config{.score = RouterScore::sqrt_softplus, .experts = 2, .chosen = 2};
  EXPECT_THAT(values_of(route(one.pass, view(logits, 2), config, {}, 0).weights),
              ElementsAre(FloatNear(4.54e-5F, 1e-8F), 10));
}

TEST(Rotate, IsAccurateAtAMillionPositions) {
  OnePass one({0}, 1'048'575);
  Floats x = {1, 0};
  rotate_last(one.pass, view(x, 2), rope_table(one.pass, {{0.7}}));
  EXPECT_THAT(x, ElementsAre(FloatNear(static_cast<float>(std::cos(734'002.5)), 1e-7F),
                             FloatNear(static_cast<float>(std::sin(734'002.5)), 1e-7F)));
}

// Whole-number keys make many ties, and the last token alone has its past cut into slices.
TEST(Select, AgreesWithAStableSort) {
  constexpr Size tokens = 1500;
  constexpr Size top_k = 37;
  std::mt19937 random(3);
  Floats keys(tokens);
  for (float& key : keys) key = static_cast<float>(random() % 101) - 50;
  const Stream stream{.width = 1, .id = 0};
  Device device(default_kernels(), 2, Precision::exact);
  SequenceCache cache({&stream, 1});
  for (const Size length : {tokens - 1, Size{1}}) {
    const Segment segment{&cache, length};
    const std::vector<TokenId> ids(length);
    Pass pass(device, {&segment, 1}, ids);
    const Rows rows = pass.extend(stream, view(keys, 1).row_range(cache.length(), length));
    Floats queries(length, 1);
    Floats weights(length, -2);  // so that the best scores are −0
    const Indices chosen = select(pass, view(queries, 1), view(weights, 1), rows, top_k).chosen;
    for (Size t = 0; t < length; t += 13) {
      std::vector<std::int32_t> expected(cache.length() + t + 1);
      std::iota(expected.begin(), expected.end(), 0);
      std::ranges::stable_sort(expected, {}, [&](int i) { return std::max(keys[i], 0.0F); });
      expected.resize(std::min<Size>(top_k, std::ssize(expected)));
      std::ranges::sort(expected);
      ASSERT_EQ(values_of(chosen.row_range(t, 1).first_cols(std::ssize(expected))), expected);
    }
    cache.advance(length);
  }
}

TEST(Streams, MixByTheTransposeOfTheMatrix) {
  OnePass one({0});
  Floats streams = {1, 10};
  Floats y = {100};
  Floats post = {1, 2};
  Floats matrix = {0.5F, 0.25F, 0, 1};
  write_streams(one.pass, view(streams, 2), view(y, 1), {{}, view(post, 2), view(matrix, 4)});
  EXPECT_THAT(streams, ElementsAre(100.5F, 210.25F));
}

}  // namespace
}  // namespace kogia::test
