#include "train/optimizers/optimizer.h"

#include <cmath>
#include <deque>
#include <random>

#include "backend/cpu/newton_schulz.h"
#include "support/support.h"
#include "train/optimizers/schedule.h"
#include "train/recipe/description.h"

namespace kogia {
namespace {

using Values = std::vector<float>;
using testing::Each;
using testing::FloatNear;
using testing::Pointwise;

// Weights and gradients that depend on the order of the calls alone.
struct Weights {
  FloatView add(WeightId id, Size rows, Size cols) {
    std::normal_distribution<float> normal;
    for (std::deque<Values>* kind : {&values, &gradients}) {
      std::ranges::generate(kind->emplace_back(rows * cols), [&] { return normal(random); });
    }
    list.push_back({id, {values.back().data(), rows, cols, cols, gradients.back().data()}});
    return list.back().values;
  }

  GradientNorms step(const OptimizerRecipe& settings, const OptimizerUpdate& update,
                     int threads = 1, const Measurements& measured = {}) const {
    CpuBackend cpu(default_kernels(), threads, Precision::exact);
    Optimizer optimizer(cpu, list, settings);
    optimizer.start(update);
    return optimizer.finish(update, measured);
  }

  std::mt19937 random{1};
  std::deque<Values> values;
  std::deque<Values> gradients;
  std::vector<Trainable> list;
};

constexpr OptimizerUpdate both{.learning_rate = 0.1, .indexer_learning_rate = 0.1};

// Muon's direction for `x` [rows, cols] as the paper writes it, whichever side is the smaller.
std::vector<double> plain_newton_schulz(const Values& start, Size rows, Size cols) {
  using Matrix = std::vector<double>;
  double squares = 0;
  for (const double value : start) squares += value * value;
  Matrix x;
  for (const float value : start) x.push_back(value / std::sqrt(squares));
  for (int step = 0; step < 10; ++step) {
    Matrix gram(rows * rows);
    for (Size i = 0; i < rows * rows; ++i) {
      for (Size k = 0; k < cols; ++k) gram[i] += x[i / rows * cols + k] * x[i % rows * cols + k];
    }
    const auto times_gram = [&](const Matrix& y) {
      Matrix out(rows * cols);
      for (Size i = 0; i < rows * rows; ++i) {
        for (Size k = 0; k < cols; ++k)
          out[i / rows * cols + k] += gram[i] * y[i % rows * cols + k];
      }
      return out;
    };
    const Matrix once = times_gram(x);
    const Matrix twice = times_gram(once);
    for (Size i = 0; i < rows * cols; ++i) {
      x[i] = step < 8 ? 3.4445 * x[i] - 4.7750 * once[i] + 2.0315 * twice[i]
                      : 2 * x[i] - 1.5 * once[i] + 0.5 * twice[i];
    }
  }
  return x;
}

Measurements with_load(std::vector<std::vector<Size>> expert_load) {
  Measurements measured;
  measured.expert_load = std::move(expert_load);
  return measured;
}

TEST(Muon, FollowsTheFormulaOnWideAndTallMatrices) {
  for (const auto& [rows, cols] : {std::pair<Size, Size>{3, 17}, {21, 5}, {70, 90}}) {
    Weights weights;
    weights.add({Role::query, 0}, rows, cols);
    Values expected = weights.values[0];
    const std::vector<double> direction = plain_newton_schulz(weights.gradients[0], rows, cols);
    for (Size i = 0; i < rows * cols; ++i) {
      expected[i] = expected[i] * 0.99 - 0.018 * std::sqrt(std::max(rows, cols)) * direction[i];
    }
    weights.step({.kind = OptimizerKind::muon}, both);
    EXPECT_THAT(weights.values[0], Pointwise(FloatNear(1e-5F), expected)) << rows << " × " << cols;
    EXPECT_THAT(weights.gradients[0], Each(0));
  }
}

TEST(Muon, TreatsEachMatrixOfEachExpertOnItsOwn) {
  const auto after_step = [](bool altered) {
    Weights weights;
    for (Size expert = 0; expert < 4; ++expert) {
      weights.add({Role::expert_gate, 0, expert}, 12, 8);
      weights.add({Role::expert_up, 0, expert}, 12, 8);
      weights.add({Role::expert_down, 0, expert}, 8, 12);
    }
    if (altered) weights.gradients[3][0] += 5;
    weights.step({.kind = OptimizerKind::muon, .clip = 0}, both);
    return weights.values;
  };
  const std::deque<Values> plain = after_step(false);
  const std::deque<Values> altered = after_step(true);
  for (std::size_t i = 0; i < plain.size(); ++i) EXPECT_EQ(plain[i] == altered[i], i != 3) << i;
}

TEST(Muon, OnlyDecaysAnExpertThatNoTokenChose) {
  Weights weights;
  weights.add({Role::expert_up, 0, 0}, 4, 4);
  std::ranges::fill(weights.gradients[0], 0);
  Values expected = weights.values[0];
  for (float& value : expected) value *= 0.99F;
  weights.step({.kind = OptimizerKind::muon}, both);
  EXPECT_EQ(weights.values[0], expected);
}

TEST(Muon, LeavesToAdamWWhatIsNoHiddenMatrix) {
  const auto after_step = [](OptimizerKind method) {
    Weights weights;
    for (const Role role : {Role::embedding, Role::head, Role::compressor_position}) {
      weights.add({role}, 4, 6);
    }
    for (const Role role : {Role::final_norm, Role::attention_mix_base, Role::sinks}) {
      weights.add({role}, 1, 6);
    }
    weights.step({.kind = method, .weight_decay = 0}, both);
    return weights.values;
  };
  EXPECT_EQ(after_step(OptimizerKind::muon), after_step(OptimizerKind::adamw));
}

TEST(Muon, GivesTheSameBitsOnOneThreadAndOnAll) {
  CpuBackend cpu(default_kernels(), 3, Precision::exact);
  Weights weights;
  const FloatView alone = weights.add({}, 70, 270);
  const FloatView shared = weights.add({}, 70, 270);
  for (Size i = 0; i < alone.rows * alone.cols; ++i) shared.data[i] = alone.data[i] /= 150;
  orthogonalise_on_one_thread(cpu.kernels, cpu.scratch[0], alone);
  orthogonalise_on_all_threads(cpu, shared);
  EXPECT_EQ(weights.values[0], weights.values[1]);
}

TEST(Optimizer, SgdAndAdamWFollowTheirFormulasOverSeveralSteps) {
  for (const OptimizerKind method : {OptimizerKind::sgd, OptimizerKind::adamw}) {
    Weights weights;
    const FloatView matrix = weights.add({Role::query, 0}, 2, 1);
    const FloatView vector = weights.add({Role::final_norm}, 1, 1);
    CpuBackend cpu(default_kernels(), 1, Precision::exact);
    Optimizer optimizer(cpu, weights.list, {.kind = method, .clip = 0});
    double decayed = matrix.data[0];
    double undecayed = vector.data[0];
    double mean = 0;
    double variance = 0;
    for (int step = 1; step <= 4; ++step) {
      const double gradient = matrix.grad[0] = vector.grad[0] = 2.5F - static_cast<float>(step);
      optimizer.start(both);
      optimizer.finish(both, {});
      mean = method == OptimizerKind::sgd ? 0.95 * mean + gradient : 0.9 * mean + 0.1 * gradient;
      variance = 0.95 * variance + 0.05 * gradient * gradient;
      const double change =
          method == OptimizerKind::sgd
              ? mean
              : mean / (1 - std::pow(0.9, step)) / std::sqrt(variance / (1 - std::pow(0.95, step)));
      EXPECT_NEAR(matrix.data[0], decayed = 0.99 * decayed - 0.1 * change, 1e-5);
      EXPECT_NEAR(vector.data[0], undecayed -= 0.1 * change, 1e-5);
    }
  }
}

TEST(Optimizer, GivesTheSameBitsWithAnyThreadCount) {
  for (const OptimizerKind method :
       {OptimizerKind::sgd, OptimizerKind::adamw, OptimizerKind::muon}) {
    const auto after_step = [&](int threads) {
      Weights weights;
      weights.add({Role::embedding}, 1000, 50);
      weights.add({Role::dense_up, 0}, 9000, 8);
      for (Size expert = 0; expert < 5; ++expert) weights.add({Role::expert_up, 0, expert}, 9, 20);
      weights.step({.kind = method}, both, threads);
      return weights.values;
    };
    EXPECT_EQ(after_step(1), after_step(3));
  }
}

TEST(Optimizer, ClipsTheIndexerOnItsOwn) {
  for (const float indexer_gradient : {0.5F, 1000.0F}) {
    Weights weights;
    const FloatView model = weights.add({Role::final_norm}, 1, 2);
    const FloatView indexer = weights.add({Role::indexer_key_norm, 0}, 1, 1);
    model.data[0] = indexer.data[0] = 0;
    model.grad[0] = 3;
    model.grad[1] = 4;
    indexer.grad[0] = indexer_gradient;
    EXPECT_EQ(weights.step({.kind = OptimizerKind::sgd}, both).model, 5);
    EXPECT_NEAR(model.data[0], -0.06, 1e-6);
    EXPECT_NEAR(indexer.data[0], -0.1 * std::min(indexer_gradient, 1.0F), 1e-6);
  }
}

TEST(Optimizer, AFrozenPartNeitherMovesNorDecays) {
  for (const bool moves_model : {false, true}) {
    Weights weights;
    weights.add({Role::query, 0}, 4, 4);
    weights.add({Role::router_bias, 0}, 1, 2);
    weights.add({Role::indexer_query, 0}, 4, 4);
    const std::deque<Values> before = weights.values;
    weights.step({.kind = OptimizerKind::muon}, {0.1, 0.1, 0.1, moves_model, !moves_model}, 1,
                 with_load({{1, 2}}));
    EXPECT_EQ(weights.values[0] != before[0], moves_model);
    EXPECT_EQ(weights.values[1] != before[1], moves_model);
    EXPECT_EQ(weights.values[2] == before[2], moves_model);
    EXPECT_THAT(weights.gradients[0], Each(0));
    EXPECT_THAT(weights.gradients[2], Each(0));
  }
}

TEST(Optimizer, SteersRouterBiasesByTheSignOfTheirShortfall) {
  Weights weights;
  weights.add({Role::router_bias, 1}, 1, 4);
  std::ranges::fill(weights.values[0], 8);
  weights.step({}, {.learning_rate = 1, .bias_rate = 0.25}, 1, with_load({{}, {0, 10, 9, 21}}));
  EXPECT_EQ(weights.values[0], (Values{8.25, 8, 8.25, 7.75}));
}

TEST(Optimizer, ChangesNothingWhenAGradientIsNotFinite) {
  Weights weights;
  weights.add({Role::query, 0}, 4, 4);
  weights.add({Role::indexer_query, 0}, 4, 4).grad[7] = NAN;
  const std::deque<Values> before = weights.values;
  EXPECT_FALSE(weights.step({}, both).finite());
  EXPECT_EQ(weights.values, before);
}

TEST(Schedule, RisesStaysAndFallsOverFractionsOfTheSteps) {
  const ModelConfig plain = model_of(read_recipe("v3"));
  const ModelConfig indexed = model_of(read_recipe("v32"));
  Recipe recipe;
  recipe.training.steps = 100;
  recipe.optimizer = {.learning_rate = 2, .warm_up = 0.04, .decay = 0.2, .final_rate = 0.1};
  for (const auto& [step, rate] : {std::pair{1, 0.5}, {4, 2}, {80, 2}, {90, 1.1}, {100, 0.2}}) {
    EXPECT_NEAR(step_settings(recipe, plain, step).update.learning_rate, rate, 1e-12) << step;
  }
  EXPECT_FLOAT_EQ(step_settings(recipe, plain, 80).objective.drafter_weight, 0.3F);
  EXPECT_FLOAT_EQ(step_settings(recipe, plain, 81).objective.drafter_weight, 0.1F);

  recipe.training.indexer_dense = 0.5;
  recipe.training.indexer_warm_up = 0.1;
  EXPECT_EQ(step_settings(recipe, indexed, 50).stage, "dense");
  EXPECT_EQ(step_settings(recipe, indexed, 51).stage, "indexer_warm_up");
  EXPECT_EQ(step_settings(recipe, indexed, 60).stage, "indexer_warm_up");
  EXPECT_EQ(step_settings(recipe, indexed, 61).stage, "sparse");
  EXPECT_EQ(step_settings(recipe, plain, 55).stage, "dense");
}

}  // namespace
}  // namespace kogia
