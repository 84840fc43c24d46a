#include <gmock/gmock.h>

#include <numeric>

#include "small_models.h"

namespace kogia::test {
namespace {

using testing::Each;
using testing::FloatNear;
using testing::Pointwise;

struct Text {
  Text(std::mt19937& random, std::initializer_list<Size> lengths) {
    for (const Size length : lengths) {
      std::vector<TokenId>& document = documents.emplace_back(length + 1);
      for (TokenId& id : document) id = static_cast<TokenId>(random() % 23);
      batch.push_back({document, length});
    }
  }

  std::deque<std::vector<TokenId>> documents;
  std::vector<Excerpt> batch;
};

class Gradients : public testing::TestWithParam<std::string> {
 protected:
  // Differences mean nothing next to a jump, where an expert or an entry is nearly tied.
  Text text_without_near_ties(const Objective& objective) {
    CpuBackend cpu(default_kernels(), 1, Precision::exact);
    for (int draw = 0; draw < 100; ++draw) {
      Text text(small.random, {17, 1, 5});
      const auto loss_at = [&](unsigned seed, float step) {
        SmallModel moved(small.model.config());
        std::mt19937 signs(seed);
        for (SmallModel::Parameter& parameter : moved.parameters) {
          for (float& value : parameter.values) value += signs() % 2 == 0 ? step : -step;
        }
        const Measurements measured = evaluate(cpu, moved.model, text.batch, objective);
        return measured.loss + measured.drafter_loss + measured.balance_loss +
               measured.indexer_loss;
      };
      const auto smooth = [&](unsigned seed) {
        const auto bend = [&](float step) {
          return loss_at(seed, step) + loss_at(seed, -step) - 2 * loss_at(seed, 0);
        };
        return std::abs(bend(2e-4F) - 4 * bend(1e-4F)) < 1e-4;  // a curve cancels, a jump does not
      };
      if (std::ranges::all_of(std::array{1U, 2U, 3U, 4U}, smooth)) return text;
    }
    throw std::runtime_error("the loss is nowhere smooth");
  }

  // The slope of the loss along a random direction in each tensor, against central differences.
  // A step that crosses a kink or flips a choice says nothing, so several steps and directions are
  // tried; a wrong gradient agrees with none.
  void check_differences(const Objective& objective, const Kernels& kernels) {
    const Text text = text_without_near_ties(objective);
    small.gradients(text.batch, objective, 1, kernels);
    CpuBackend cpu(kernels, 1, Precision::exact);
    for (SmallModel::Parameter& parameter : small.parameters) {
      if (parameter.id.role == Role::router_bias) continue;
      const std::vector<float> values = parameter.values;
      const auto loss_at = [&](const std::vector<float>& direction, float step) {
        for (std::size_t i = 0; i < values.size(); ++i)
          parameter.values[i] = values[i] + step * direction[i];
        const Measurements measured = evaluate(cpu, small.model, text.batch, objective);
        std::ranges::copy(values, parameter.values.begin());
        if (is_of_indexer(parameter.id.role)) return measured.indexer_loss;
        return measured.loss + objective.drafter_weight * measured.drafter_loss +
               objective.balance_weight * measured.balance_loss;
      };
      double size = 0;
      for (const float value : parameter.gradient) size += value * value;
      int agreements = 0;
      testing::Message tries;
      for (int attempt = 0; attempt < 16 && agreements < 3; ++attempt) {
        std::vector<float> direction(values.size());
        double slope = 0;
        for (std::size_t i = 0; i < values.size(); ++i) {
          direction[i] = static_cast<float>(small.random() % 2001) / 1000 - 1;
          slope += direction[i] * parameter.gradient[i];
        }
        const float step = 0.02F / std::pow(5.0F, static_cast<float>(attempt % 4));
        const double difference =
            (loss_at(direction, step) - loss_at(direction, -step)) / (2 * step);
        agreements += std::abs(difference - slope) <= 0.01 * std::sqrt(size) + 2e-5 ? 1 : 0;
        tries << difference << " for " << slope << "; ";
      }
      EXPECT_EQ(agreements, 3) << "role " << static_cast<int>(parameter.id.role) << " of layer "
                               << parameter.id.layer << ": " << tries;
    }
  }

  SmallModel small{small_config(GetParam())};
  Objective full{.drafter_weight = 0.7F, .balance_weight = 0.5F};
};

TEST_P(Gradients, MatchFiniteDifferences) {
  for (const Kernels* kernels : available_kernels()) {
    SCOPED_TRACE(kernels->name);
    check_differences(full, *kernels);
  }
}

TEST_P(Gradients, MatchFiniteDifferencesWithDenseAttention) {
  full.indexer = IndexerStage::warm_up;
  check_differences(full, default_kernels());
}

TEST_P(Gradients, DoNotDependOnThreadsOrRecomputation) {
  const Text text(small.random, {600, 77, 300});
  const Measurements plain = small.gradients(text.batch, full);
  const std::vector<float> expected = small.all_gradients();
  full.recompute = true;
  const Measurements again = small.gradients(text.batch, full, 3);
  EXPECT_TRUE(small.all_gradients() == expected);
  EXPECT_EQ(again.loss, plain.loss);
  EXPECT_EQ(again.balance_loss, plain.balance_loss);
  EXPECT_EQ(again.indexer_loss, plain.indexer_loss);
  EXPECT_EQ(again.expert_load, plain.expert_load);
  full.activation_bytes = 1;  // so attention is recomputed apart
  EXPECT_EQ(small.gradients(text.batch, full).indexer_loss, plain.indexer_loss);
  EXPECT_TRUE(small.all_gradients() == expected);
}

TEST_P(Gradients, OfMicroBatchesAddUpToTheWholeBatchs) {
  Text text(small.random, {1, 3, 50});
  text.batch[0].tokens = text.batch[0].tokens.first(1);  // no target at all
  const Measurements whole = small.gradients(text.batch, full);
  const std::vector<float> expected = small.all_gradients();
  full.micro_tokens = 1;
  const Measurements parts = small.gradients(text.batch, full);
  EXPECT_EQ(parts.targets, 53);
  EXPECT_NEAR(parts.loss, whole.loss, 1e-9);
  EXPECT_EQ(parts.expert_load, whole.expert_load);
  EXPECT_THAT(small.all_gradients(), Pointwise(FloatNear(1e-5F), expected));
}

TEST_P(Gradients, AreTheSameBesideFrozenWeights) {
  const Text text(small.random, {17, 30});
  small.gradients(text.batch, full);
  for (const int frozen : {0, 1}) {
    SmallModel half(small.model.config(), frozen);
    half.gradients(text.batch, full);
    for (Size i = 0; i < std::ssize(half.parameters); ++i) {
      std::vector<float> expected = small.parameters[i].gradient;
      if (i % 2 == frozen) std::ranges::fill(expected, 0.0F);
      EXPECT_THAT(half.parameters[i].gradient, Pointwise(FloatNear(1e-4F), expected)) << i;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Models, Gradients,
                         testing::Values("gqa", "gqa_normed", "gqa_post_mtp", "v2", "v2_expanded",
                                         "v32_mtp", "v4_clamped", "v4_mtp", "v4_unconstrained",
                                         "v41"),
                         [](const auto& kind) { return kind.param; });

// Long enough for several spans, parts and tasks, which the short texts above do not reach.
TEST(LongText, GradientsMatchFiniteDifferences) {
  for (const char* kind : {"gqa", "v32", "v4"}) {
    ModelConfig config = small_config(kind);
    config.indexer.top_k = 1000;  // lists, but no choice that a step could flip
    config.router.chosen = kind == std::string("v4") ? 4 : config.router.experts;
    SmallModel small(config);
    const Text text(small.random, {600});
    small.gradients(text.batch, {});
    CpuBackend cpu(default_kernels(), 2, Precision::exact);
    for (SmallModel::Parameter& parameter : small.parameters) {
      const Role role = parameter.id.role;
      if (parameter.id.bias ||
          (role != Role::key && role != Role::value && role != Role::key_value_down &&
           role != Role::indexer_key && role != Role::indexer_compressor_value))
        continue;
      const auto largest =
          std::ranges::max_element(parameter.gradient, {}, [](float g) { return std::abs(g); });
      float& value = parameter.values[largest - parameter.gradient.begin()];
      const auto loss_at = [&, before = value](float step) {
        value = before + step;
        const Measurements measured = evaluate(cpu, small.model, text.batch, {});
        value = before;
        return is_of_indexer(role) ? measured.indexer_loss : measured.loss;
      };
      EXPECT_NEAR((loss_at(0.002F) - loss_at(-0.002F)) / 0.004, *largest, 0.01 * std::abs(*largest))
          << kind << ", role " << static_cast<int>(role);
    }
  }
}

TEST(ExpandedLatents, GiveTheLossOfAbsorbedOnes) {
  SmallModel small(small_config("v2_expanded"));
  const Text text(small.random, {90});
  const std::span<const TokenId> ids = text.documents[0];
  CpuBackend cpu(default_kernels(), 1, Precision::exact);
  Profile profile;
  cpu.host().profile = &profile;
  const auto absorbed = testing::Contains(testing::Field(&Profile::Op::name, "absorb"));
  const double trained = evaluate(cpu, small.model, text.batch, {}).loss;
  EXPECT_THAT(profile.ops(), testing::Not(absorbed));
  SequenceCache cache(small.model.registry().cache_streams);
  const Segment segment{.cache = &cache, .ids = ids.first(90), .wanted = 90};
  const StepScope step(cpu, 90);
  Pass pass(step, {&segment, 1});
  const Carry carry = small.model.forward(pass, small.model.embed(pass), {0, 1});
  const auto logprobs =
      cpu.log_probabilities(small.model.logits(pass, carry).host(), ids.subspan(1));
  EXPECT_THAT(profile.ops(), absorbed);
  EXPECT_NEAR(trained, -std::accumulate(logprobs.begin(), logprobs.end(), 0.0) / 90, 1e-5);
}

TEST(IndexerLoss, MovesTheIndexerAloneAndNothingElseDoes) {
  SmallModel small(small_config("v4"));
  const Text text(small.random, {40});
  small.gradients(text.batch, {.indexer = IndexerStage::off});
  const auto without = small.parameters;
  small.gradients(text.batch, {.indexer = IndexerStage::warm_up});
  for (std::size_t i = 0; i < without.size(); ++i) {
    if (is_of_indexer(without[i].id.role)) {
      EXPECT_THAT(without[i].gradient, Each(0));
      EXPECT_NE(small.parameters[i].gradient, without[i].gradient);
    } else {
      EXPECT_EQ(small.parameters[i].gradient, without[i].gradient);
    }
  }
}

TEST(Drafter, PredictsTwoAheadWithinADocument) {
  ModelConfig config = small_config("gqa_mtp");
  config.drafters.resize(1);
  SmallModel small(config);
  const auto drafter_loss = [&](const std::vector<std::vector<TokenId>>& documents, Size inputs) {
    std::vector<Excerpt> batch;
    batch.reserve(documents.size());
    for (const auto& document : documents) batch.push_back({document, inputs});
    return small.gradients(batch, {.drafter_weight = 1}).drafter_loss;
  };
  // Only the first token of each has a target, the third.
  const double first = drafter_loss({{1, 2, 3}}, 1);
  EXPECT_NEAR(drafter_loss({{1, 2, 3}, {4, 5, 6}}, 3), (first + drafter_loss({{4, 5, 6}}, 1)) / 2,
              1e-6);
  double total = 0;
  for (TokenId third = 0; third < 23; ++third) total += std::exp(-drafter_loss({{1, 2, third}}, 1));
  EXPECT_NEAR(total, 1, 1e-5);
}

TEST(Sinkhorn, GradientsStayFiniteAtExtremeLogits) {
  SmallModel small(small_config("v4"));
  for (SmallModel::Parameter& parameter : small.parameters) {
    for (float& value : parameter.values) {
      if (parameter.id.role == Role::attention_mix_base) value = value > 0 ? 30 : -30;
      if (parameter.id.role == Role::head) value *= 1e4F;
    }
  }
  const Text text(small.random, {20});
  small.gradients(text.batch, {});
  EXPECT_THAT(small.all_gradients(),
              Each(testing::Truly([](float g) { return std::isfinite(g); })));
}

}  // namespace
}  // namespace kogia::test
