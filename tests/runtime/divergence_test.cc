#include "kogia/divergence.h"

#include <algorithm>
#include <cmath>

#include "base/integers.h"
#include "support/support.h"

namespace kogia::test {
namespace {

Model exact_model(const std::string& name, Size chunk = 0) {
  return Model(data_path("models") / name, {1, Precision::exact, chunk});
}

std::vector<TokenId> spread_ids(Size count) {
  std::vector<TokenId> ids(count);
  for (Size i = 0; i < count; ++i) ids[i] = static_cast<TokenId>((i * i + 3 * i) % 101);
  return ids;
}

std::vector<double> probabilities_of(std::span<const float> logits) {
  double sum = 0;
  for (const double logit : logits) sum += std::exp(logit);
  std::vector<double> result;
  for (const double logit : logits) result.push_back(std::exp(logit) / sum);
  return result;
}

TEST(Divergence, FollowsItsDefinitionAcrossTurns) {
  Model model = exact_model("llama-long", 100);
  Model reference = exact_model("v4-long");
  const std::vector<TokenId> ids = spread_ids(600);
  std::vector<Size> done;
  const Divergence result = measure_divergence(
      model, reference, ids, [&](const Progress& progress) { done.push_back(progress.done); });
  EXPECT_TRUE(std::is_sorted(done.begin(), done.end()));
  EXPECT_EQ(done.back(), 599);
  EXPECT_EQ(result.logprobs, model.score(ids));
  EXPECT_EQ(result.reference_logprobs, reference.score(ids));

  ASSERT_EQ(result.kl.size(), 599U);
  Sequence ours(model);
  Sequence theirs(reference);
  double total = 0;
  double agreed = 0;
  for (std::size_t t = 0; t < result.kl.size(); ++t) {
    const std::vector<double> q = probabilities_of(ours.append({&ids[t], 1}));
    const std::vector<double> p = probabilities_of(theirs.append({&ids[t], 1}));
    double kl = 0;
    for (std::size_t i = 0; i < p.size(); ++i) kl += p[i] * std::log(p[i] / q[i]);
    ASSERT_NEAR(result.kl[t], kl, 1e-9) << t;
    total += kl;
    agreed += std::ranges::max_element(p) - p.begin() == std::ranges::max_element(q) - q.begin();
  }
  EXPECT_NEAR(result.mean_kl, total / 599, 1e-9);
  EXPECT_DOUBLE_EQ(result.top1_agreement, agreed / 599);
}

TEST(Divergence, OfAModelFromItselfIsZero) {
  Model model = exact_model("v3");
  const Divergence result = measure_divergence(model, model, spread_ids(40));
  EXPECT_EQ(result.mean_kl, 0);
  EXPECT_EQ(result.top1_agreement, 1);
}

TEST(Divergence, RefusesWhatEitherModelCannotRead) {
  Model model = exact_model("llama-long");
  const auto error = [&](const std::string& name, const std::vector<TokenId>& ids) {
    Model reference = exact_model(name);
    return error_of([&] { measure_divergence(model, reference, ids); });
  };
  EXPECT_THAT(error("v4-released", {1, 2}),
              testing::HasSubstr("101 tokens and the reference one of 67"));
  EXPECT_THAT(error("gqa", spread_ids(513)), testing::HasSubstr("the reference's context of 512"));
  EXPECT_THAT(error("gqa", {1}), testing::HasSubstr("fewer than two"));
  EXPECT_THAT(error("gqa", {1, 101}), testing::HasSubstr("token id 101 at position 1"));
}

}  // namespace
}  // namespace kogia::test
