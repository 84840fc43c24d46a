#include "ops/moe/moe.h"

#include "both_backends.h"
#include "ops/elementwise.h"
#include "ops/moe/route.h"

namespace kogia::test {
namespace {

// Logits in steps of a half, so that many are equal.
TEST(GpuOps, RoutesAsTheHostDoes) {
  using enum RouterScore;
  const std::array<std::int32_t, 15> ids = {7, 2, 4, 0, 8, 1, 3, 3, 5, 6, 1, 0, 2, 8, 7};
  const Weight table{Format::i32, 5, 3, reinterpret_cast<const std::byte*>(ids.data())};
  for (const RouterConfig& config :
       {RouterConfig{softmax, 9, 3}, RouterConfig{softmax, 160, 6, 8, 3, 1, false, false, 16},
        RouterConfig{sigmoid, 256, 8, 8, 4, 2, true, true, 2.5F},
        RouterConfig{sigmoid, 80, 40, 40, 25, 2, false, true},
        RouterConfig{sqrt_softplus, 384, 6, 1, 1, 1, true, true}}) {
    BothBackends both(Precision::fast);
    Values logits = both.draw(5 * config.experts, 4);
    for (float& logit : logits) logit = std::round(logit) / 2;
    Router router{config};
    if (config.biased) router.bias = both.vector(both.draw(config.experts, 0.1F), config.experts);
    if (config.experts == 9) both.gpu.on_gpu->weights().keep_table(router.table.emplace(table));
    const auto routes = [&](Pass& pass) {
      return route(pass, BothBackends::input(pass, logits, config.experts), router, 0);
    };
    EXPECT_TRUE(both.agree({5}, 1e-5, [&](Pass& pass) { return routes(pass).weights; }));
    EXPECT_TRUE(both.agree({5}, 0, [&](Pass& pass) { return routes(pass).experts; }))
        << config.experts;
    std::array<std::int32_t, 2> rows = {4, 1};
    EXPECT_TRUE(both.agree({5}, 0, [&](Pass& pass) {
      return gather(pass, routes(pass).experts, {rows.data(), 2, 1, 1}).first_cols(2);
    }));
  }
}

TEST(GpuOps, DispatchesAndCombines) {
  BothBackends both(Precision::fast);
  const Values x = both.draw(Size{5} * 40);
  const Values logits = both.draw(Size{5} * 7);
  EXPECT_TRUE(both.agree({5}, 1e-5, [&](Pass& pass) {
    const Routes routes =
        route(pass, BothBackends::input(pass, logits, 7), {{RouterScore::sigmoid, 7, 3}}, 0);
    const Slots slots = slots_of(pass, routes, 7);
    const Tensor out = pass.tensor(5, 40);
    combine(pass, dispatch(pass, BothBackends::input(pass, x, 40), slots), slots, routes.weights,
            out);
    return out;
  }));
}

// A layer of random experts, of which the GPU has `fixed` and slots for `cached`.
class ExpertSetup {
 public:
  struct Shape {
    std::array<Format, 3> formats;
    Size width, hidden, experts, fixed, cached;
  };

  ExpertSetup(const Shape& shape, Precision precision)
      : both(precision), shape_(shape), cpu_(default_kernels(), 1, precision) {
    for (Size e = 0; e < shape.experts; ++e) {
      experts_.push_back({both.matrix(shape.formats[0], shape.hidden, shape.width),
                          both.matrix(shape.formats[1], shape.hidden, shape.width),
                          both.matrix(shape.formats[2], shape.width, shape.hidden)});
    }
    cuda::ExpertCache& cache = both.gpu.on_gpu->experts();
    const Size bytes = shape.cached * cuda::expert_offsets(experts_[0])[3];
    cache.add_layer(experts_, shape.fixed);
    cache.set_room({bytes, bytes, 0});
    cache.fill([](Size /*sent*/, Size /*all*/) {});
  }

  // Tokens with three random routes each.
  std::function<Tensor(Pass&)> tokens(Size count, float spread = 1) {
    std::vector<std::int32_t> routes(3 * count);
    for (Size i = 0; i < 3 * count; ++i) {
      routes[i] = static_cast<std::int32_t>(i % 3 == 0 ? both.random() % shape_.experts
                                                       : (routes[i - 1] + 1) % shape_.experts);
    }
    Values weights = both.draw(3 * count);
    for (float& weight : weights) weight = 1 / (3 + std::exp(weight));
    return [this, count, spread, routes, x = both.draw(count * shape_.width, spread),
            weights](Pass& pass) mutable {
      const Tensor experts =
          pass.backend().table(Tensor::of(IndexView{routes.data(), count, 3, 3}));
      return run_experts(pass, BothBackends::input(pass, x, shape_.width),
                         {experts, BothBackends::input(pass, weights, 3)}, experts_,
                         spread > 1 ? 0 : 7);
    };
  }

  // With the kernels that the CPU runs beside a GPU.
  Values on_cpu(const std::function<Tensor(Pass&)>& op) {
    cpu_.arithmetic = std::min(cpu_.arithmetic, Arithmetic::int8);
    const StepScope step(cpu_, 0);
    Pass pass(step, {});
    const FloatView rows = op(pass).host();
    return {rows.data, rows.row(rows.rows)};
  }

  BothBackends both;

 private:
  Shape shape_;
  CpuBackend cpu_;
  std::vector<Expert> experts_;
};

class GpuExpertFormat : public testing::TestWithParam<Format> {};

// With three spans and ragged ends, for one token, for two tasks of a few, and for tasks of many.
TEST_P(GpuExpertFormat, HasTheCpusBits) {
  if (!default_kernels().has_fma) GTEST_SKIP() << "needs a CPU with FMA";
  const Format format = GetParam();
  const Size block = least_cols(format);
  for (const Precision precision : {Precision::fast, Precision::exact}) {
    const Size width = round_up(precision == Precision::fast ? 1030 : 520, block);
    ExpertSetup setup({{format, format, format}, width, round_up(133, block), 3, 3, 0}, precision);
    for (const Size count : {1, 9, 18}) {
      if (count > 9 && (format <= Format::fp8 || precision == Precision::exact)) continue;
      const auto op = setup.tokens(count, count == 9 ? 1e9F : 1);
      EXPECT_EQ(setup.both.gpu.run({count}, op), setup.on_cpu(op)) << count;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, GpuExpertFormat, testing::ValuesIn(weight_formats()),
                         [](const auto& one) { return std::string(format_name(one.param)); });

struct ExpertsCase {
  const char* name;
  std::array<Format, 3> formats;
  Size experts, tokens;
};

class GpuExperts : public testing::TestWithParam<ExpertsCase> {};

// All fixed, some fixed and some cached, and none on the GPU. The second pass finds other experts
// there.
TEST_P(GpuExperts, HaveTheSameBitsWhereverTheyLie) {
  const auto [name, formats, experts, tokens] = GetParam();
  for (const Precision precision : {Precision::exact, Precision::fast}) {
    std::vector<Values> results;
    for (const auto [fixed, cached] : {std::array<Size, 2>{experts, 0}, {1, 2}, {0, 0}}) {
      ExpertSetup setup({formats, 64, 32, experts, fixed, cached}, precision);
      Values& all = results.emplace_back();
      for (int pass = 0; pass < 2; ++pass) {
        const auto op = setup.tokens(tokens);
        if (fixed == experts) {
          EXPECT_TRUE(setup.both.agree({tokens},
                                       precision == Precision::exact ? 1e-4
                                       : tokens > 100                ? 0.02
                                                                     : 0.15,
                                       op));
        }
        std::ranges::copy(setup.both.gpu.run({tokens}, op), std::back_inserter(all));
      }
      EXPECT_EQ(all, results[0]) << fixed << " fixed";
    }
  }
}

constexpr std::array all_fp4 = {Format::fp4, Format::fp4, Format::fp4};
constexpr std::array mixed = {Format::fp8, Format::q4_0, Format::mxfp4};

INSTANTIATE_TEST_SUITE_P(
    Passes, GpuExperts,
    testing::Values(ExpertsCase{"Decode", all_fp4, 300, 2}, ExpertsCase{"Drafts", mixed, 7, 9},
                    ExpertsCase{"Shared", all_fp4, 12, 60},
                    ExpertsCase{"SharedFloats", mixed, 9, 30},
                    ExpertsCase{"Streamed", all_fp4, 5, 110},
                    ExpertsCase{
                        "StreamedFloats", {Format::fp8, Format::q4_0, Format::bf16}, 9, 101}),
    [](const auto& one) { return one.param.name; });

}  // namespace
}  // namespace kogia::test
