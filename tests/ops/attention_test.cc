// Attention in int16, against the same stored rows in floats.

#include "ops/attention/attention.h"

#include <gtest/gtest.h>

#include <map>

#include "../kernels/random_matrix.h"
#include "../kernels/sets_and_twin.h"
#include "one_pass.h"

namespace kogia::test {
namespace {

struct AttentionShape {
  const char* name;
  CacheStream keys;
  Size heads, kv_heads, value_width, window;
};

class Int16Attention : public testing::TestWithParam<AttentionShape> {
 protected:
  static constexpr Size past = 530;
  static constexpr Size tokens = 3;

  Int16Attention() {
    // RoPE columns as loud as a trained V3's, which its queries make up for.
    for (Size i = 0; i < std::ssize(keys); ++i) keys[i] *= is_loud(i % shape.keys.width) ? 300 : 1;
    for (Size i = 0; i < std::ssize(queries); ++i) queries[i] /= is_loud(i % width) ? 300 : 1;
  }

  [[nodiscard]] bool is_loud(Size column) const {
    return shape.keys.int8_width > 0 && shape.keys.int8_width % 16 == 0 &&
           column >= shape.keys.int8_width;
  }

  // Of the last `count` tokens, in one pass.
  Floats run(const Kernels& kernels, Arithmetic arithmetic, int threads, Size count) {
    CpuBackend cpu(kernels, threads, Precision::fast);
    cpu.arithmetic = arithmetic;
    std::array streams = {shape.keys, shape.keys};
    streams[0].id = 0;
    streams[1].id = 1;
    SequenceCache cache(streams);
    const std::vector<TokenId> ids(past + tokens);
    const Segment before{&cache, std::span(ids).first(ids.size() - count)};
    const Segment segment{&cache, std::span(ids).last(count)};
    const StepScope step(cpu, std::ssize(ids));
    const auto stored = [&](Pass& pass, Size first, Size rows) {
      Entries entries{store(pass, streams[0], view(keys, shape.keys.width).row_range(first, rows)),
                      shape.window};
      if (shape.kv_heads > 1)
        entries.values =
            store(pass, streams[1], view(values, shape.keys.width).row_range(first, rows));
      return entries;
    };
    Pass first(step, {&before, 1});
    stored(first, 0, before.length());
    cache.advance(before.length());
    Pass pass(step, {&segment, 1});
    const Tensor own =
        view(queries, width).row_range((tokens - count) * shape.heads, count * shape.heads);
    return values_of(
        attend(pass, own, {stored(pass, before.length(), count)},
               {shape.kv_heads, shape.value_width, 2 / std::sqrt(static_cast<float>(width))}));
  }

  const AttentionShape& shape = GetParam();
  const Size width = shape.keys.width / shape.kv_heads;
  std::mt19937 random{3};
  Floats keys = random_floats(random, (past + tokens) * shape.keys.width);
  Floats values = random_floats(random, (past + tokens) * shape.keys.width);
  Floats queries = random_floats(random, tokens* shape.heads* width);
};

TEST_P(Int16Attention, IsCloseToFloatsAndHasTheSameBitsInAnyCompany) {
  const std::vector<const Kernels*> sets = sets_and_twin();
  if (sets[0]->int16.product == nullptr) GTEST_SKIP() << "needs a set with int16";
  const Floats expected = run(*sets[0], Arithmetic::floats, 1, tokens);
  std::map<std::string_view, Floats> by_numerics;
  for (const Kernels* kernels : sets) {
    if (kernels->int16.product == nullptr) continue;
    SCOPED_TRACE(kernels->name);
    const Floats out = run(*kernels, Arithmetic::int16, 1, tokens);
    EXPECT_NE(out, expected);
    std::array<double, 2> errors{};  // of quiet and of loud columns
    std::array<double, 2> sizes{};
    for (Size i = 0; i < std::ssize(out); ++i) {
      const int kind = is_loud(i % shape.value_width) ? 1 : 0;
      errors[kind] += std::pow(out[i] - expected[i], 2);
      sizes[kind] += std::pow(expected[i], 2);
    }
    // The int8 of the cache itself costs about 1e-2 here.
    for (const int kind : {0, 1})
      EXPECT_LE(std::sqrt(errors[kind]), 1.5e-3 * std::sqrt(sizes[kind]));
    EXPECT_EQ(out, by_numerics.try_emplace(kernels->numerics, out).first->second);
    const Floats last = run(*kernels, Arithmetic::int16, 3, 1);
    EXPECT_TRUE(std::equal(last.rbegin(), last.rend(), out.rbegin()));
  }
}

TEST_P(Int16Attention, KeepsANotANumber) {
  for (Floats* spoiled : {&queries, &keys}) {
    const float kept = std::exchange(spoiled->back(), NAN);
    EXPECT_TRUE(std::isnan(run(default_kernels(), Arithmetic::int16, 1, 1).back()));
    spoiled->back() = kept;
  }
}

INSTANTIATE_TEST_SUITE_P(
    Shapes, Int16Attention,
    testing::Values(
        AttentionShape{
            "v4", {.width = 192, .format = Format::f16, .int8_width = 160}, 16, 1, 192, 200},
        AttentionShape{
            "mla", {.width = 144, .format = Format::f16, .int8_width = 128}, 5, 1, 128, 0},
        AttentionShape{
            "narrow", {.width = 56, .format = Format::f16, .int8_width = 48}, 3, 1, 56, 0},
        AttentionShape{"odd", {.width = 31, .format = Format::f16, .int8_width = 25}, 3, 1, 25, 0},
        AttentionShape{"nvfp4", {.width = 80, .format = Format::nvfp4}, 4, 1, 80, 0},
        AttentionShape{"gqa", {.width = 80, .format = Format::f16}, 6, 2, 40, 140}),
    [](const auto& one) { return std::string(one.param.name); });

}  // namespace
}  // namespace kogia::test
