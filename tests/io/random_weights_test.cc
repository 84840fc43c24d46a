#include "io/random_weights.h"

#include <cmath>
#include <set>

#include "configs.h"
#include "support/support.h"

namespace kogia::test {
namespace {

constexpr const char* quantized = R"("expert_dtype": "fp4",
    "quantization_config": {"quant_method": "fp8", "scale_fmt": "ue8m0"})";

std::vector<float> values_of(const Weight& weight) {
  std::vector<float> values(weight.rows * weight.cols);
  for (Size row = 0; row < weight.rows; ++row) {
    weight.decode(row, 0, weight.cols, &values[row * weight.cols]);
  }
  return values;
}

TEST(ConfigWeights, GivesEachRoleItsReleasedFormat) {
  ConfigWeights v4(small_config("deepseek_v4", quantized));
  for (const auto& [role, format] : {std::pair(Role::head, Format::bf16),
                                     {Role::query_norm, Format::bf16},
                                     {Role::compressor_gate, Format::bf16},
                                     {Role::attention_mix, Format::f32},
                                     {Role::router_table, Format::i64},
                                     {Role::shared_up, Format::fp8},
                                     {Role::expert_up, Format::fp4}}) {
    EXPECT_EQ(v4.find({role}, 32, 64).format, format);
    EXPECT_EQ(v4.find({role}, 32, 64).data, nullptr);
  }
  EXPECT_EQ(v4.find({Role::expert_up}, 2, 64).bytes(), 2 * (32 + 2));
  EXPECT_THAT(error_of([&] { v4.find({Role::expert_up}, 2, 48); }),
              testing::HasSubstr("multiples of 32"));
  ConfigWeights v32(small_config("deepseek_v32", quantized));
  EXPECT_EQ(v32.find({Role::final_norm}, 0, 64).format, Format::f32);
  EXPECT_EQ(v32.find({Role::output}, 129, 64).scale_bytes(), 8);
}

TEST(RandomWeights, MatricesKeepActivationsNearOneInEveryFormat) {
  for (const char* keys : {R"("dtype": "float32")", R"("dtype": "float16")", "", quantized,
                           R"("quantization_config": {"quant_method": "fp8"})"}) {
    RandomWeights weights(small_config("deepseek_v4", keys), 1);
    for (const auto& [role, cols] : {std::pair(Role::output, 999), {Role::expert_up, 640}}) {
      const std::vector<float> values = values_of(weights.find({role, 0}, 501, cols));
      double sum = 0;
      double squares = 0;
      for (const double value : values) {
        sum += value;
        squares += value * value;
      }
      EXPECT_LT(std::abs(sum) / std::sqrt(squares), 4) << keys;  // in standard errors
      EXPECT_NEAR(squares / 501, 1, 0.35) << keys;
    }
    EXPECT_THAT(values_of(weights.find({Role::final_norm}, 0, 61)),
                testing::Each(testing::FloatNear(1, 0.2F)));
  }
}

TEST(RandomWeights, DependOnSeedAndIdAlone) {
  const ModelConfig config = small_config("deepseek_v4", quantized);
  RandomWeights weights(config, 1);
  const auto expert = [](RandomWeights& from, Size number) {
    return values_of(from.find({Role::expert_up, 0, number}, 4, 64));
  };
  const std::vector<float> first = expert(weights, 0);
  EXPECT_NE(expert(weights, 1), first);
  EXPECT_EQ(expert(weights, 0), first);
  RandomWeights other(config, 2);
  EXPECT_NE(expert(other, 0), first);
}

TEST(RandomWeights, HashEachTokenToDistinctExperts) {
  RandomWeights weights(small_config("deepseek_v4"), 1);
  const Weight table = weights.find({Role::router_table, 0}, 50, 6);
  std::set<std::int64_t> all;
  for (Size token = 0; token < table.rows; ++token) {
    std::set<std::int64_t> experts;
    for (Size i = 0; i < table.cols; ++i) experts.insert(table.integer(token, i));
    EXPECT_EQ(experts.size(), 6);
    all.merge(experts);
  }
  EXPECT_THAT(all, testing::ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
}

TEST(RandomWeights, RefuseWhatCannotFit) {
  const ModelConfig huge = small_config(
      "llama", R"("hidden_size": 16384, "intermediate_size": 500000, "num_hidden_layers": 1000)");
  EXPECT_THAT(error_of([&] { const RandomWeights weights(huge, 1); }),
              testing::HasSubstr("need at least 49.2 TB"));
  RandomWeights weights(small_config("llama"), 1);
  EXPECT_THAT(error_of([&] {
                weights.find({Role::output, 0}, 1 << 22, 1 << 22);
              }),
              testing::HasSubstr("of memory is free"));
}

}  // namespace
}  // namespace kogia::test
