// Edge cases that whole-model parity does not reach.

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "../kernels/random_matrix.h"
#include "one_pass.h"
#include "ops/attention/indexer.h"
#include "ops/elementwise.h"
#include "ops/matmul/matmul.h"
#include "ops/mhc.h"
#include "ops/moe/route.h"
#include "ops/rope.h"
#include "ops/sample.h"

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
    const Routes learned = route(one.pass, view(logits, 4), {config}, 0);
    const Routes hashed = route(one.pass, view(logits, 4), {.config = config, .table = table}, 0);
    EXPECT_THAT(values_of<std::int32_t>(learned.experts), ElementsAre(0, 1));
    EXPECT_THAT(values_of<std::int32_t>(hashed.experts), ElementsAre(1, 3));
    const float expected = score == RouterScore::softmax ? 0.5F : 0;
    EXPECT_THAT(values_of(learned.weights), Each(FloatNear(expected, 1e-6F)));
    EXPECT_THAT(values_of(hashed.weights), Each(FloatNear(expected, 1e-6F)));
  }
}

TEST(Route, SoftplusHoldsAtBothEnds) {
  OnePass one({0});
  Floats logits = {-20, 100};
  const RouterConfig config{.score = RouterScore::sqrt_softplus, .experts = 2, .chosen = 2};
  EXPECT_THAT(values_of(route(one.pass, view(logits, 2), {config}, 0).weights),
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
  const CacheStream stream{.width = 1, .id = 0};
  CpuBackend cpu(default_kernels(), 2, Precision::exact);
  SequenceCache cache({&stream, 1});
  for (const Size length : {tokens - 1, Size{1}}) {
    const std::vector<TokenId> ids(length);
    const Segment segment{&cache, ids};
    const StepScope step(cpu, length);
    Pass pass(step, {&segment, 1});
    const CacheRows rows = store(pass, stream, view(keys, 1).row_range(cache.length(), length));
    Floats queries(length, 1);
    Floats weights(length, -2);  // so that the best scores are −0
    const Tensor chosen = select(pass, view(queries, 1), view(weights, 1), rows, top_k).chosen;
    for (Size t = 0; t < length; t += 13) {
      std::vector<std::int32_t> expected(cache.length() + t + 1);
      std::iota(expected.begin(), expected.end(), 0);
      std::ranges::stable_sort(expected, {}, [&](int i) { return std::max(keys[i], 0.0F); });
      expected.resize(std::min<Size>(top_k, std::ssize(expected)));
      std::ranges::sort(expected);
      ASSERT_EQ(values_of<std::int32_t>(chosen.row_range(t, 1).first_cols(std::ssize(expected))),
                expected);
    }
    cache.advance(length);
  }
}

TEST(Mhc, MixesByTheTransposeOfTheMatrix) {
  OnePass one({0});
  Floats streams = {1, 10};
  Floats y = {100};
  Floats post = {1, 2};
  Floats matrix = {0.5F, 0.25F, 0, 1};
  write_residual(one.pass, view(streams, 2), view(y, 1), {{}, view(post, 2), view(matrix, 4)});
  EXPECT_THAT(streams, ElementsAre(100.5F, 210.25F));
}

TEST(Argmax, TakesTheLowestOfEqualIdsAndSeesWhatIsNotFinite) {
  OnePass one({0});
  Floats logits = {-3, -1, -1, -0.0F, -2, 0, 1, NAN, 2, 1, -INFINITY, 2};
  EXPECT_THAT(
      values_of<TokenId>(sample(one.pass, view(logits, 3), std::vector<Draw>(logits.size() / 3))),
      ElementsAre(1, 0, not_finite, not_finite));
}

TEST(Ops, RefuseShapesThatDoNotFit) {
  OnePass one({0});
  Floats values(6);
  const Linear layer{{Format::f32, 2, 3, std::as_bytes(std::span(values)).data()}};
  EXPECT_THROW(matmul(one.pass, view(values, 2), layer), std::logic_error);
  EXPECT_THROW(add(one.pass, view(values, 2), view(values, 3)), std::logic_error);
}

// More rows than are decoded at once.
TEST(Matmul, PassesGradientsThroughFrozenWeightsOfAnyFormat) {
  constexpr Size cols = 2048;
  std::mt19937 random(2);
  // At `fast`, whole groups of 32 rows meet the gradient in int16.
  for (const auto& [format, rows, precision] :
       {std::tuple{Format::fp8, Size{530}, Precision::exact},
        {Format::fp4, 530, Precision::exact},
        {Format::q4_k, 530, Precision::exact},
        {Format::bf16, 544, Precision::fast},
        {Format::q4_k, 2080, Precision::fast}}) {
    CpuBackend cpu(default_kernels(), 2, precision);
    StepScope step(cpu, 1);
    const RandomMatrix matrix(random, format, rows, cols);
    const Linear layer{matrix.weight()};
    Floats x = random_floats(random, cols);
    Floats dx(cols);
    const Floats dy = random_floats(random, rows);
    const TrainContext context;
    Tape tape(cpu, context);
    Pass pass(step, {}, {&tape});
    tape.backpropagate([&] {
      const Tensor y = matmul(pass, Tensor::of<float>({x.data(), 1, cols, cols, dx.data()}), layer);
      pass.record([&, y](Backward&) { std::ranges::copy(dy, y.host().grad); });
    });

    Floats weights(rows * cols);
    cpu.kernels.decode_rows(layer.weight, 0, view(weights, cols).host(), cpu.arena());
    for (Size c = 0; c < cols; c += 37) {
      double sum = 0;
      double size = 0;
      for (Size r = 0; r < rows; ++r) {
        sum += double{dy[r]} * weights[r * cols + c];
        size += std::abs(dy[r] * weights[r * cols + c]);
      }
      ASSERT_NEAR(dx[c], sum, (precision == Precision::exact ? 1e-5 : 2e-4) * size)
          << format_name(format);
    }
  }
}

}  // namespace
}  // namespace kogia::test
