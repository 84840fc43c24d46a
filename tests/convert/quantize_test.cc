#include "convert/quantize/quantize.h"

#include <array>
#include <cmath>
#include <numeric>
#include <random>

#include "backend/cpu/kernels/kernels.h"
#include "convert/quantize/band_encoder.h"
#include "models.h"

namespace kogia::test {
namespace {

struct Quantizer {
  Format format;
  double peer_error;  // relative RMS error of ik_llama.cpp's quantizer, on normal values
  double worst_step;  // the widest step between values, as a share of the peak
};

std::vector<float> normal_values(Size count, float deviation = 0.02F) {
  std::mt19937 random(1);
  std::normal_distribution<float> draw(0, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = draw(random);
  return values;
}

double squared_distance(const std::vector<float>& a, const std::vector<float>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(),
                            [](double x, double y) { return (x - y) * (x - y); });
}

class Quantize : public testing::TestWithParam<Quantizer> {
 protected:
  // As the kernels read them, having checked the error that the quantizer reports.
  static std::vector<float> rounded(const std::vector<float>& values) {
    const Format format = GetParam().format;
    std::vector<std::byte> bytes(bytes_of(format, std::ssize(values)));
    const double reported = quantize(format, values, bytes.data()).value_or(-1);
    std::vector<float> result = values_of({format, 1, std::ssize(values), bytes.data()});
    const double squares = squared_distance(values, std::vector<float>(values.size()));
    EXPECT_NEAR(reported, squared_distance(values, result),
                1e-3 * reported + 1e-9 * squares + 1e-40);
    return result;
  }

  static double relative_error(const std::vector<float>& values) {
    return std::sqrt(squared_distance(values, rounded(values)) /
                     squared_distance(values, std::vector<float>(values.size())));
  }
};

TEST_P(Quantize, IsCloserThanThePeer) {
  EXPECT_LT(relative_error(normal_values(1 << 16)), GetParam().peer_error);
  EXPECT_LT(relative_error(normal_values(1 << 16, 300)), 1.01 * GetParam().peer_error);
}

TEST_P(Quantize, KeepsZeros) {
  const std::vector<float> zeros(512);
  EXPECT_EQ(rounded(zeros), zeros);
}

TEST_P(Quantize, KeepsConstantsOfEitherSign) {
  for (const float value : {0.75F, -0.75F, 96.0F, -0.01171875F}) {
    EXPECT_LT(relative_error(std::vector(256, value)), 2e-3) << value;
  }
}

TEST_P(Quantize, TakesValuesOfOneSign) {
  for (const float shift : {0.2F, -0.2F}) {
    std::vector<float> values = normal_values(1024);
    for (float& value : values) value += shift;
    EXPECT_LT(relative_error(values), GetParam().worst_step / 2) << shift;
  }
}

TEST_P(Quantize, KeepsAnOutlierFromOtherBlocks) {
  std::vector<float> values = normal_values(512);
  const std::vector<float> before = rounded(values);
  values[5] = -1000;
  const std::vector<float> after = rounded(values);
  EXPECT_NEAR(after[5], -1000, 1000 * GetParam().worst_step / 2);
  EXPECT_TRUE(std::equal(after.begin() + 256, after.end(), before.begin() + 256));
}

TEST_P(Quantize, TakesValuesWhoseScalesAreSubnormal) {
  EXPECT_LT(relative_error(normal_values(1024, 1e-4F)), 2 * GetParam().peer_error);
  for (const float deviation : {1e-7F, 1e-12F, 1e-30F, 1e-42F}) {
    EXPECT_LE(relative_error(normal_values(1024, deviation)), 1) << deviation;
  }
}

TEST_P(Quantize, RefusesOnlyWhatItsScalesCannotHold) {
  for (const float large : {1e9F, -1e20F, 3.4e38F}) {
    std::vector<float> values = normal_values(256);
    values[40] = large;
    values[41] = -large;
    if (GetParam().format == Format::mxfp4) {
      EXPECT_NEAR(rounded(values)[40], large, std::abs(large) * 0.26);
    } else {
      std::vector<std::byte> bytes(512);
      EXPECT_FALSE(quantize(GetParam().format, values, bytes.data())) << large;
    }
  }
}

TEST_P(Quantize, TakesAnyNumberOfBlocks) {
  const Size block = facts(GetParam().format).block_values;
  const std::vector<float> all = rounded(normal_values(7 * block));
  for (Size count = block; count < 7 * block; count += block) {
    EXPECT_EQ(rounded(normal_values(count)), std::vector(all.begin(), all.begin() + count));
  }
}

INSTANTIATE_TEST_SUITE_P(Types, Quantize,
                         testing::Values(Quantizer{Format::q8_0, 0.00535, 1.0 / 122},
                                         Quantizer{Format::q6_k, 0.01755, 1.0 / 26},
                                         Quantizer{Format::q5_k, 0.0361, 1.0 / 15},
                                         Quantizer{Format::q5_1, 0.0378, 1.0 / 15},
                                         Quantizer{Format::q5_0, 0.0427, 1.0 / 10},
                                         Quantizer{Format::q4_k, 0.0713, 1.0 / 7},
                                         Quantizer{Format::mxfp4, 0.114, 1.0 / 3}),
                         [](const auto& test) {
                           return std::string(format_name(test.param.format));
                         });

TEST(Fp4, BecomesMxfp4OfTheSameValues) {
  std::vector<std::byte> codes(256);
  for (int i = 0; i < 256; ++i) codes[i] = static_cast<std::byte>(i * 37);
  std::vector<std::byte> scales(16);
  for (int i = 0; i < 16; ++i) scales[i] = static_cast<std::byte>(115 + i);
  std::vector<std::byte> blocks(bytes_of(Format::mxfp4, 512));
  const Weight fp4{Format::fp4, 1, 512, codes.data(), {scales.data(), Format::e8m0, 1, 32}};
  nibbles_to_blocks(fp4, 0, blocks.data());
  EXPECT_EQ(values_of({Format::mxfp4, 1, 512, blocks.data()}), values_of(fp4));
}

TEST(ExactTypes, ATableThatBf16WouldRoundIsRefused) {
  std::array<std::byte, 33> block{};
  block[1] = std::byte{9};  // 9 · 2⁻⁹, times the least scale, 2⁻¹²⁷
  std::array<std::byte, 64> out{};
  Arena scratch;
  const auto encode = [&] {
    encode_band(default_kernels(), Band::whole({Format::mxfp8, 1, 32, block.data()}), Format::bf16,
                "table", scratch, out.data());
  };
  EXPECT_THAT(error_of(encode), testing::HasSubstr("table holds values too small for BF16"));
  block[0] = std::byte{3};
  encode();
  EXPECT_EQ(decode_value(Format::bf16, out.data(), 0), 9 * 0x1p-133F);
}

}  // namespace
}  // namespace kogia::test
