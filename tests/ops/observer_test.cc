#include "ops/pass/observer.h"

#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "one_pass.h"
#include "ops/attention/attention.h"
#include "ops/attention/indexer.h"

namespace kogia::test {
namespace {

// Adds up the weights that it is told of, and their products with the values.
class WeightedSums final : public Observer {
 public:
  WeightedSums(std::vector<Size> tokens, std::vector<FloatView> values, Size group, Size width)
      : tokens_(std::move(tokens)), values_(std::move(values)), group_(group), width_(width) {}

  void turn_to_layer(const StepPlan& /*plan*/, Size /*layer*/) override {}
  [[nodiscard]] std::span<const Size> watched() const override { return tokens_; }
  void routed(FloatView /*scores*/, FloatView /*bias*/, IndexView /*experts*/,
              FloatView /*weights*/) override {}
  void mixed(FloatView /*pre*/, FloatView /*post*/, FloatView /*matrix*/) override {}

  void attended(Size /*token*/, std::span<const Attended> sources,
                std::span<const float> sinks) override {
    for (Size head = 0; head < sources[0].weights.rows; ++head) {
      totals.push_back(sinks.empty() ? 0 : sinks[head]);
      results.resize(results.size() + width_);
      const std::span<float> result = std::span(results).last(width_);
      for (std::size_t s = 0; s < sources.size(); ++s) {
        const Attended& source = sources[s];
        for (Size i = 0; i < source.weights.cols; ++i) {
          const Size row = source.chosen.empty() ? source.range.begin + i : source.chosen[i];
          const float* const value = values_[s].row(row) + head / group_ * width_;
          const float weight = source.weights.row(head)[i];
          totals.back() += weight;
          for (Size c = 0; c < width_; ++c) result[c] += weight * value[c];
        }
      }
    }
  }

  Floats totals;   // [watched tokens × heads]
  Floats results;  // [watched tokens × heads, width]

 private:
  std::vector<Size> tokens_;
  std::vector<FloatView> values_;
  Size group_;
  Size width_;
};

struct ObservedCase {
  Size tokens = 0;
  Size heads = 0;
  Size kv_heads = 0;  // 0 for V4's entries, with a sink, and blocks that an indexer chooses
  Size window = 0;
};

// Across a part of 512 entries, with more heads than a block holds, and with both of V4's sources.
TEST(Observer, WeightsTimesValuesGiveAttentionsResult) {
  constexpr Size width = 6;
  constexpr Size ratio = 3;
  std::mt19937 random(5);
  const auto noise = [&](Size count) {
    Floats values(count);
    for (float& value : values) value = std::normal_distribution<float>()(random);
    return values;
  };
  for (const ObservedCase& shape :
       {ObservedCase{600, 4, 2, 0}, {150, 3, 3, 70}, {80, 70, 1, 0}, {300, 5, 0, 20}}) {
    SCOPED_TRACE(shape.tokens);
    const bool is_v4 = shape.kv_heads == 0;
    const Size kv_heads = std::max<Size>(shape.kv_heads, 1);
    const Size row_width = kv_heads * width;
    const std::array streams = {
        CacheStream{.width = row_width, .id = 0},
        CacheStream{.width = row_width, .stride = is_v4 ? ratio : 1, .id = 1}};
    OnePass one(std::vector<TokenId>(shape.tokens), 0, streams);
    Floats queries = noise(shape.tokens * shape.heads * width);
    Floats keys = noise(shape.tokens * row_width);
    Floats others = noise(shape.tokens / streams[1].stride * row_width);
    Floats sinks = noise(shape.heads);
    Floats head_weights = noise(shape.tokens * shape.heads);
    const CacheRows key_rows = store(one.pass, streams[0], view(keys, row_width));
    const CacheRows other_rows = store(one.pass, streams[1], view(others, row_width));
    const auto run = [&](Pass& pass) {
      const Tensor q = view(queries, width);
      if (!is_v4) {
        return attend(pass, q, {{key_rows, shape.window, {}, other_rows}}, {kv_heads, width, 0.7F});
      }
      const Selection chosen = select(pass, q, view(head_weights, shape.heads), other_rows, 70);
      return attend(pass, q, {{key_rows, shape.window}, {other_rows, 0, chosen}},
                    {1, width, 0.7F, view(sinks, shape.heads)});
    };

    const Tensor unobserved = run(one.pass);
    std::vector values = {view(others, row_width).host()};
    if (is_v4) values.insert(values.begin(), view(keys, row_width).host());
    WeightedSums sums({0, 63, 64, shape.tokens - 1}, values, shape.heads / kv_heads, width);
    Pass observed(one.step, {&one.segment, 1}, {.observer = &sums});
    EXPECT_TRUE(values_of(run(observed)) == values_of(unobserved));
    Floats expected;
    for (const Size token : sums.watched()) {
      const Floats own = values_of(unobserved.row_range(token * shape.heads, shape.heads));
      expected.insert(expected.end(), own.begin(), own.end());
    }
    EXPECT_THAT(sums.results, testing::Pointwise(testing::FloatNear(1e-5F), expected));
    EXPECT_THAT(sums.totals, testing::Each(testing::FloatNear(1, 1e-5F)));
  }
}

}  // namespace
}  // namespace kogia::test
