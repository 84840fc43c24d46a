#include "backend/cpu/stored_rows.h"

#include <numeric>

#include "../kernels/random_matrix.h"
#include "one_pass.h"
#include "ops/attention/indexer.h"
#include "support/support.h"
#include "tensor/numbers.h"

namespace kogia::test {
namespace {

TEST(StoredRows, Int8ColumnsAreWithinHalfAStepOfTheirGroup) {
  std::mt19937 random(5);
  const CacheStream stream{.width = 166, .format = Format::f16, .int8_width = 150, .id = 0};
  EXPECT_EQ(stream.row_bytes(), 150 + 3 * 2 + 16 * 2);
  Floats values = random_floats(random, 166);
  values[70] = -5000;
  std::fill_n(values.begin(), 64, 0.0F);
  OnePass one({0}, 0, {&stream, 1});
  Floats back(166);
  read_row(one.cpu.kernels, store(one.pass, stream, view(values, 166)), {0, 0}, 0, 166,
           back.data());
  for (int i = 0; i < 166; ++i) {
    EXPECT_NEAR(back[i], values[i],
                i < 64    ? 0
                : i < 128 ? 5005 / 254.0
                : i < 150 ? 4 / 254.0
                          : 0.002)
        << i;
  }
  values[130] = NAN;
  read_row(one.cpu.kernels, store(one.pass, stream, view(values, 166)), {0, 0}, 0, 166,
           back.data());
  EXPECT_TRUE(std::isnan(back[130]));
}

// The code among the first `count` whose value is nearest, or of two the even one.
float nearest_value(float size, float (*decode)(std::uint8_t), int count) {
  int best = 0;
  for (int code = 1; code < count; ++code) {
    const double lead =
        std::abs(double{decode(best)} - size) - std::abs(double{decode(code)} - size);
    if (lead > 0 || (lead == 0 && code % 2 == 0)) best = code;
  }
  return decode(best);
}

TEST(StoredRows, EntriesRoundToNvfp4AsDeepSeeksDo) {
  EXPECT_EQ((CacheStream{.width = 512, .format = Format::nvfp4}.row_bytes()), 288);
  const CacheStream stream{.width = 4096, .format = Format::nvfp4};
  std::mt19937 random(2);
  Floats values = random_floats(random, stream.width);
  for (Size i = 0; i < stream.width; ++i) {
    // Every other group is coarse, so that both roundings meet ties.
    if (i / 16 % 2 == 1)
      values[i] = i % 16 == 3 ? 0.375F * (16 + i / 32 % 16) : std::round(8 * values[i]) / 8;
    values[i] = std::ldexp(values[i], static_cast<int>(i / 16 % 29) - 15);
  }
  std::fill_n(values.begin(), 16, 0.0F);
  Floats expected(stream.width);
  for (Size i = 0; i < stream.width; ++i) {
    const float least = std::max(largest_size(&values[i / 16 * 16], 16) / 6, 0x1p-9F);
    const float scale = nearest_value(least, decode_e4m3, 127);
    expected[i] = std::copysign(nearest_value(std::abs(values[i]) / scale, decode_e2m1, 8) * scale,
                                values[i]);
  }
  Arena arena;
  std::byte* const row = arena.bytes(stream.row_bytes());
  Floats back(stream.width);
  for (const Kernels* kernels : available_kernels()) {
    write_row(*kernels, stream, values.data(), row, arena);
    kernels->decode_nvfp4(row, stream.width, back.data());
    EXPECT_EQ(back, expected) << kernels->name;
  }
  for (const float spoiled : {NAN, INFINITY}) {
    values[20] = spoiled;
    write_row(default_kernels(), stream, values.data(), row, arena);
    default_kernels().decode_nvfp4(row, stream.width, back.data());
    EXPECT_TRUE(std::isnan(back[20]));
  }
}

TEST(StoredRows, HadamardIsSylvestersMatrix) {
  for (const int column : {0, 5, 77}) {
    Floats values(128);
    values[column] = std::sqrt(128.0F);
    hadamard(values.data(), 128);
    for (unsigned row = 0; row < 128; ++row) {
      EXPECT_NEAR(values[row], std::popcount(row & column) % 2 == 0 ? 1 : -1, 1e-6);
    }
  }
}

TEST(StoredRows, IndexKeysRoundToFp4AsDeepSeeksDo) {
  // A transform of width 64 is exact on these, and its own inverse.
  Floats wanted = {0.25F, 0.75F, 1.25F, 1.75F, 2.5F, 3.5F, 5, -5.5F, 0.375F, -2.625F};
  Floats rounded = {0, 1, 1, 2, 2, 4, 4, -6, 0.5F, -3};
  wanted.resize(64);
  rounded.resize(64);
  wanted[32] = 6.5F;  // needs a scale of two
  rounded[32] = 6;
  wanted[33] = 0.5F;
  Arena arena;
  std::byte* const row = arena.bytes(34);
  for (const bool skips : {true, false}) {
    if (!skips) hadamard(wanted.data(), 64);
    write_row(default_kernels(), {.width = 64, .format = Format::mxfp4, .skips_hadamard = skips},
              wanted.data(), row, arena);
    Floats back(64);
    default_kernels().decode_rows({Format::mxfp4, 1, 64, row}, 0, view(back, 64).host(), arena);
    EXPECT_EQ(back, rounded);
  }
}

TEST(StoredRows, AnIndexKeysScalesStayWithinAFactorOfEight) {
  Floats values(64);
  values[0] = 96;
  values[32] = 0.01F;
  hadamard(values.data(), 64);
  Arena arena;
  std::byte* const row = arena.bytes(34);
  write_row(default_kernels(), {.width = 64, .format = Format::mxfp4}, values.data(), row, arena);
  EXPECT_EQ(row[0], std::byte{127 + 4});
  EXPECT_EQ(row[17], std::byte{127 + 1});
}

TEST(StoredRows, CompactKeysChooseNearlyAsExactOnesDo) {
  constexpr Size keys = 3000;
  std::mt19937 random(9);
  Floats values = random_floats(random, keys * 128);
  for (Size i = 0; i < keys; ++i) values[i * 128 + 7] *= 8;  // a loud channel, as real keys have
  Floats queries = random_floats(random, Size{8} * 128);
  Floats weights(8, 1);
  const auto choose = [&](Format format) {
    const CacheStream stream{.width = 128, .format = format, .id = 0};
    OnePass past(std::vector<TokenId>(keys - 1), 0, {&stream, 1});
    store(past.pass, stream, view(values, 128).row_range(0, keys - 1));
    past.cache.advance(keys - 1);
    const Segment last{&past.cache, std::span(past.ids).first(1)};
    Pass pass(past.step, {&last, 1});
    const CacheRows rows = store(pass, stream, view(values, 128).row_range(keys - 1, 1));
    return values_of<std::int32_t>(
        select(pass, view(queries, 128), view(weights, 8), rows, 200).chosen);
  };
  const std::vector<std::int32_t> exact = choose(Format::f32);
  for (const auto& [format, least] : {std::pair{Format::q8_0, 196U}, {Format::mxfp4, 170U}}) {
    std::vector<std::int32_t> common;
    std::ranges::set_intersection(exact, choose(format), std::back_inserter(common));
    EXPECT_GE(common.size(), least) << format_name(format);
  }
}

}  // namespace
}  // namespace kogia::test
