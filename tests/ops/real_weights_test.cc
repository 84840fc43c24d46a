// Slices of V4-Flash's real weights, against results recorded from DeepSeek's formulas.

#include <cmath>
#include <map>

#include "base/fs/files.h"
#include "one_pass.h"
#include "ops/matmul/matmul.h"
#include "ops/mhc.h"
#include "ops/moe/route.h"
#include "support/support.h"
#include "tensor/numbers.h"

namespace kogia::test {
namespace {

using testing::FloatNear;
using testing::Pointwise;

// DeepSeek rounds a quantized matrix's input to FP8, with a power-of-two scale per 128 values.
Floats rounded_to_fp8(Floats values) {
  for (std::size_t first = 0; first < values.size(); first += 128) {
    const std::span block(&values[first], 128);
    float largest = 1e-4F;
    for (const float value : block) largest = std::max(largest, std::abs(value));
    const float scale = std::exp2(std::ceil(std::log2(largest / 448)));
    for (float& value : block) {
      const float step = std::ldexp(scale, std::max(std::ilogb(value / scale), -6) - 3);
      value = std::nearbyint(value / step) * step;
    }
  }
  return values;
}

Floats rounded_to_bf16(Floats values) {
  for (float& value : values) value = decode_bf16(encode_bf16(value));
  return values;
}

class RealWeights : public testing::Test {
 protected:
  void SetUp() override { KOGIA_NEEDS_SHARED(); }

  std::span<const std::byte> bytes(const std::string& name) {
    files[name] = read_file(shared_path("deepseek/v4_real_weights") / folder / name, 1 << 24);
    return std::as_bytes(std::span(files[name]));
  }

  Floats floats(const std::string& name, Format format) {
    const auto data = bytes(name);
    Floats values(data.size() / bytes_of(format, 1));
    for (Size i = 0; i < std::ssize(values); ++i) values[i] = decode_value(format, data.data(), i);
    return values;
  }

  void check_matrix(const Weight& weight, const std::string& decoded, const std::string& input,
                    const std::string& output) {
    Floats values(weight.rows * weight.cols);
    for (Size r = 0; r < weight.rows; ++r)
      weight.decode(r, 0, weight.cols, &values[r * weight.cols]);
    EXPECT_TRUE(values == floats(decoded, Format::f32));
    Floats x = rounded_to_fp8(floats(input, Format::bf16));
    EXPECT_EQ(rounded_to_bf16(values_of(matmul(one.pass, view(x, weight.cols), {weight}))),
              floats(output, Format::bf16));
  }

  void check_routes(const Routes& routes, const std::string& kind) {
    const Floats ids = floats(kind + "-ids.u32.bin", Format::i32);
    const Floats weights = floats(kind + "-weights.f32.bin", Format::f32);
    for (Size i = 0; i < 6; ++i) {
      const auto place =
          std::ranges::find(ids, static_cast<float>(values_of<std::int32_t>(routes.experts)[i]));
      ASSERT_NE(place, ids.end());
      EXPECT_NEAR(values_of(routes.weights)[i], weights[place - ids.begin()], 1e-6);
    }
  }

  std::string folder;
  std::map<std::string, std::string> files;
  OnePass one{{0}};
};

TEST_F(RealWeights, Fp8) {
  folder = "v2_wq_a_real";
  const Scales scales{bytes("weight-scale-row0.e8m0.bin").data(), Format::e8m0, 128, 128};
  check_matrix({Format::fp8, 8, 4096, bytes("weight-rows0-8.e4m3.bin").data(), scales},
               "decoded-rows0-8.f32.bin", "input.bf16.bin", "expected.bf16.bin");
}

TEST_F(RealWeights, Fp4) {
  folder = "v4_routed_expert_real";
  const Scales scales{bytes("w2-scale-rows0-8.e8m0.bin").data(), Format::e8m0, 1, 32};
  check_matrix({Format::fp4, 8, 2048, bytes("w2-rows0-8.fp4.bin").data(), scales},
               "decoded-w2-rows0-8.f32.bin", "hidden-after-route.bf16.bin",
               "expected-out8.bf16.bin");
}

TEST_F(RealWeights, HyperConnection) {
  folder = "v3_mhc_real";
  Floats base = floats("hc_attn_base.f32.bin", Format::f32);
  Floats scale = floats("hc_attn_scale.f32.bin", Format::f32);
  Floats streams = floats("residual.bf16.bin", Format::bf16);
  Floats branch = floats("branch.bf16.bin", Format::bf16);
  const Mixer mixer{{{Format::f32, 24, 16384, bytes("hc_attn_fn.f32.bin").data()}},
                    view(base, 24),
                    view(scale, 3),
                    {4, 20, 1e-6F},
                    1e-6F};
  const Mixing mix = mixing(one.pass, view(streams, 16384), mixer);
  Floats recorded = floats("expected-diagnostics.f32.bin", Format::f32);
  EXPECT_THAT(values_of(mix.matrix),
              Pointwise(FloatNear(1e-6F), values_of(view(recorded, 48).last_cols(16))));
  EXPECT_TRUE(rounded_to_bf16(values_of(read_residual(one.pass, view(streams, 16384), mix.pre))) ==
              floats("expected-pre.bf16.bin", Format::bf16));
  write_residual(one.pass, view(streams, 16384), view(branch, 4096), mix);
  EXPECT_TRUE(rounded_to_bf16(streams) == floats("expected-post.bf16.bin", Format::bf16));
}

TEST_F(RealWeights, Routers) {
  folder = "v3_router_real";
  const RouterConfig config{.score = RouterScore::sqrt_softplus,
                            .experts = 256,
                            .chosen = 6,
                            .normalised = true,
                            .scale = 1.5F};
  Floats x = floats("input.bf16.bin", Format::bf16);
  const auto logits = [&](const std::string& name) {
    return matmul(one.pass, view(x, 4096), {{Format::bf16, 256, 4096, bytes(name).data()}});
  };
  Floats bias = floats("layer3-gate-bias.f32.bin", Format::f32);
  check_routes(
      route(one.pass, logits("layer3-gate-weight.bf16.bin"), {config, {}, view(bias, 256)}, 0),
      "learned");
  const Weight table{Format::i64, 1, 6, bytes("layer0-tid2eid-token4242.i64.bin").data()};
  check_routes(route(one.pass, logits("layer0-gate-weight.bf16.bin"), {config, {}, {}, table}, 0),
               "hash");
}

}  // namespace
}  // namespace kogia::test
