#include "train/optimizers/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "train/validation.h"

namespace kogia {

StepSettings step_settings(const Recipe& recipe, const ModelConfig& model, Size step) {
  const TrainingRecipe& training = recipe.training;
  const OptimizerRecipe& optimizer = recipe.optimizer;
  const auto steps_in = [&](double fraction) -> Size {
    return std::llround(fraction * static_cast<double>(training.steps));
  };
  const auto ratio = [](Size part, Size whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  };

  double rate = optimizer.learning_rate;
  const Size rising = steps_in(optimizer.warm_up);
  if (step < rising) rate *= ratio(step, rising);
  const Size falling = steps_in(optimizer.decay);
  const Size fallen = step - (training.steps - falling);
  if (fallen > 0) {
    const double cosine = (1 + std::cos(std::numbers::pi * ratio(fallen, falling))) / 2;
    rate *= optimizer.final_rate + (1 - optimizer.final_rate) * cosine;
  }

  StepSettings settings;
  const FinetuneRecipe& finetune = recipe.finetune;
  if (finetune.is_on()) {
    settings.objective.activation_bytes = std::llround(finetune.activation_memory * 1e9);
    settings.objective.trains_drafters = finetune.method == Method::sft;
    settings.objective.shares_experts = !finetune.uses_lora();
    settings.objective.distills = finetune.method == Method::distill;
    if (finetune.method == Method::grpo)
      settings.objective.temperature = static_cast<float>(finetune.rollout.temperature);
  }
  if (!model.drafters.empty() && settings.objective.trains_drafters) {
    settings.objective.drafter_weight =
        fallen > 0 ? training.late_drafter_weight : training.drafter_weight;
  }
  const auto routes = [](const std::vector<LayerConfig>& layers) {
    return std::ranges::count(layers, FeedForwardKind::experts, &LayerConfig::feed_forward) > 0;
  };
  // A run with LoRA does not store these keys, so they must not count.
  if (!finetune.uses_lora() && (routes(model.layers) || routes(model.drafters))) {
    settings.objective.balance_weight = training.balance_weight;
    if (model.router.biased) settings.update.bias_rate = training.bias_step;
  }
  settings.objective.micro_tokens = training.micro_tokens;
  settings.objective.recompute = training.recompute;
  settings.update.learning_rate = settings.update.indexer_learning_rate = rate;
  if (has_indexer(model) && finetune.uses_lora()) {
    settings.stage = "sparse";
    settings.objective.indexer = IndexerStage::fixed;
    settings.update.moves_indexer = false;
  } else if (!has_indexer(model) || step <= steps_in(training.indexer_dense)) {
    settings.stage = "dense";
    settings.objective.indexer = IndexerStage::off;
    settings.update.moves_indexer = false;
  } else if (step <= steps_in(training.indexer_dense + training.indexer_warm_up)) {
    settings.stage = "indexer_warm_up";
    settings.objective.indexer = IndexerStage::warm_up;
    settings.update.moves_model = false;
    settings.update.indexer_learning_rate = training.indexer_learning_rate;
  } else {
    settings.stage = "sparse";
    settings.objective.indexer = IndexerStage::sparse;
  }
  return settings;
}

OptimizerRecipe optimizer_settings(const Recipe& recipe) {
  OptimizerRecipe settings = recipe.optimizer;
  settings.learning_rate = settings.warm_up = settings.decay = settings.final_rate = 0;
  if (settings.kind == OptimizerKind::adamw) settings.momentum = 0;
  if (settings.kind == OptimizerKind::sgd) settings.beta1 = settings.beta2 = settings.epsilon = 0;
  return settings;
}

}  // namespace kogia
