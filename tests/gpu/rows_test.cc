#include <cmath>

#include "ops/elementwise.h"
#include "ops/embed.h"
#include "ops/hyper.h"
#include "ops/norm.h"
#include "ops/rotate.h"
#include "twins.h"

namespace kogia::test {
namespace {

TEST(GpuOps, RowsOfAnyWidth) {
  Twins twins(Precision::fast);
  std::deque<Values> vectors;  // the GPU knows them by their addresses
  for (const Size cols : {1, 45, 300, 4099}) {
    SCOPED_TRACE(cols);
    const Values x = twins.draw(3 * cols, 4);
    const Values y = twins.draw(3 * cols, 4);
    const Tensor weight = as_matrix(vectors.emplace_back(twins.draw(cols)), cols);
    const Tensor bias = as_matrix(vectors.emplace_back(twins.draw(cols)), cols);
    const auto check = [&](const std::function<Tensor(Pass&, Tensor, Tensor)>& op) {
      return twins.agree({3}, 2e-5, [&](Pass& pass) {
        return op(pass, Twins::input(pass, x, cols), Twins::input(pass, y, cols));
      });
    };
    EXPECT_TRUE(check(add));
    EXPECT_TRUE(check(concat));
    EXPECT_TRUE(check([](Pass& pass, Tensor a, Tensor b) { return swiglu(pass, a, b, 0); }));
    EXPECT_TRUE(check([](Pass& pass, Tensor a, Tensor b) { return swiglu(pass, a, b, 3); }));
    EXPECT_TRUE(check([](Pass& pass, Tensor a, Tensor) { return rms(pass, a, 0.1F); }));
    EXPECT_TRUE(check([&](Pass& pass, Tensor a, Tensor) { return add_bias(pass, a, bias); }));
    EXPECT_TRUE(check([&](Pass& pass, Tensor a, Tensor) {
      return norm(pass, a, {weight, 0.1F, bias});
    }));
    EXPECT_TRUE(check([&](Pass& pass, Tensor a, Tensor) {
      return norm_in_place(pass, a, {weight, 0.1F});
    }));
  }
}

TEST(GpuOps, NormsKeepNanAndOverflowVisible) {
  Twins twins(Precision::fast);
  const Values result = twins.card.run({2}, [](Pass& pass) {
    return rms(pass, Twins::input(pass, {1e30F, 1, NAN, 1}, 2), 0);
  });
  EXPECT_THAT(result, testing::Each(testing::IsNan()));
}

TEST(GpuOps, SwigluDoesNotClampInfinityAway) {
  Twins twins(Precision::fast);
  const Values result = twins.card.run({2}, [](Pass& pass) {
    return swiglu(pass, Twins::input(pass, {INFINITY, 1}, 1), Twins::input(pass, {1, -INFINITY}, 1),
                  10);
  });
  EXPECT_THAT(result, testing::ElementsAre(INFINITY, -INFINITY));
}

TEST(GpuOps, RotatesAndEmbeds) {
  Twins twins(Precision::fast);
  const Weight& table = twins.matrix(Format::q5_0, 5, 64);
  const Values x = twins.draw(Size{7} * 50 * 20);
  for (const bool interleaved : {false, true}) {
    const Rope rope{{1, 0.3, 0.01, 0.2, 0.7, 0.05}, 1.2F, interleaved};
    EXPECT_TRUE(twins.agree({4, 3}, 1e-5, [&](Pass& pass) {
      const RopeTable positions = rope_table(pass, rope);
      const Tensor turned = rotate_first(pass, Twins::input(pass, x, 20), positions);
      return rotate_last(pass, turned, positions.backwards());
    }));
  }
  EXPECT_TRUE(twins.agree({4, 3}, 0, [&](Pass& pass) {
    return embed(pass, table, pass.ids(), 3, AddedPositions::sinusoidal);
  }));
}

TEST(GpuOps, MixesStreams) {
  struct Case {
    Size streams, width;
    bool constrained;
  };
  for (const auto [n, width, constrained] :
       {Case{4, 1100, true}, Case{3, 21, false}, Case{16, 5, true}, Case{1, 40, true}}) {
    Twins twins(Precision::fast);
    const Size outputs = 2 * n + n * n;
    const Weight& project = twins.matrix(Format::f32, outputs, n * width);
    twins.card.keep(project);
    Values base = twins.draw(outputs);
    Values scale = twins.draw(3, 1 / std::sqrt(static_cast<float>(n * width)));
    const Mixer mixer{{project},
                      as_matrix(base, outputs),
                      as_matrix(scale, 3),
                      {n, 20, 1e-3F, constrained},
                      1e-6F};
    const Values x = twins.draw(2 * n * width);
    EXPECT_TRUE(twins.agree({2}, 1e-4, [&, cols = n * width](Pass& pass) {
      const Tensor streams = Twins::input(pass, x, cols);
      const Mixing mix = mixing(pass, streams, mixer);
      return write_streams(pass, streams, read_streams(pass, streams, mix.pre), mix);
    })) << n;
  }
}

}  // namespace
}  // namespace kogia::test
