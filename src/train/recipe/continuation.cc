#include "train/recipe/continuation.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/parse_double.h"
#include "train/recipe/continued_config.h"
#include "train/recipe/description.h"
#include "train/recipe/keys.h"

namespace kogia {
namespace {

// AdamW and Muon move each weight by about the rate, so a layer's output moves with its width.
// This gives 2.2e-5 at a width of 576, and 1.8e-6 at V3's.
double rate_for_trained(const Recipe& recipe) {
  const FinetuneRecipe& finetune = recipe.finetune;
  double rate = 0.0128 / static_cast<double>(std::max<Size>(recipe.model.width, 128));
  if (finetune.uses_lora()) rate = std::max(10 * rate, 2e-4);
  // Preferences and rewards say far less for each token, and a large step ruins the model.
  if (finetune.method == Method::dpo || finetune.method == Method::grpo) rate /= 4;
  return parse_double(fmt::format("{:.1e}", rate)).value_or(rate);  // to two digits
}

struct Attempt {
  Recipe recipe;
  Json config;
  std::string_view refused;  // the first key whose value the model could not take
};

// Gives `start` the values that come from `least` or from a more deliberate source.
Attempt attempt_changes(const RecipeDraft& asked, KeySource least, const Recipe& start, Json config,
                        std::string_view origin) {
  Recipe wanted = start;
  if (start.model.positions != Positions::yarn) wanted.model.yarn_context = start.model.context;
  wanted.model.drafters = std::max(start.model.drafters, asked.recipe.model.drafters);
  std::vector<std::string_view> given;
  for (const auto& [key, from] : asked.keys) {
    if (from.source < least) continue;
    given.push_back(key);
    copy_key(key, asked.recipe, wanted);
  }
  if (start.model.positions != Positions::yarn && asked.source_of("model.yarn_factor") < least &&
      wanted.model.context > wanted.model.yarn_context) {
    wanted.model.yarn_factor =
        static_cast<double>(wanted.model.context) / static_cast<double>(wanted.model.yarn_context);
  }
  const bool adds_indexer = asked.recipe.model.uses({Attention::dsa}) && !start.model.has_indexer();
  config = continued_config(std::move(config), start.model, wanted.model, adds_indexer, origin);

  // Reading the config back shows what has been applied, however a value was spelled.
  Recipe recipe = with_model_of(asked.recipe, config, origin);
  const ModelConfig model = model_of(recipe);
  for (const std::string_view key : given) {
    Recipe trial = recipe;
    copy_key(key, asked.recipe, trial);
    if (!has_model(trial, model)) return {recipe, config, key};
    recipe = trial;
  }
  return {recipe, config, {}};
}

void suit_finetuning(RecipeDraft& draft) {
  constexpr Size longest_usual = 32768;
  Recipe& recipe = draft.recipe;
  const auto suit = [&](std::string_view key, auto& field, auto value) {
    if (draft.source_of(key) == KeySource::built_in) field = value;
  };
  suit("training.batch", recipe.training.batch, 8);
  suit("training.sequence_length", recipe.training.sequence_length,
       std::min(recipe.model.context, longest_usual));
  suit("training.micro_tokens", recipe.training.micro_tokens, 512);
  suit("training.balance_weight", recipe.training.balance_weight, 0);
  suit("optimizer.weight_decay", recipe.optimizer.weight_decay, 0);
  suit("optimizer.beta2", recipe.optimizer.beta2, 0.999);
  FinetuneRecipe& finetune = recipe.finetune;
  // GRPO's data changes as it learns, so its rate stays level.
  suit("optimizer.decay", recipe.optimizer.decay,
       finetune.method == Method::grpo ? 0 : std::min(0.9, 1 - recipe.optimizer.warm_up));
  suit("lora.alpha", finetune.lora.alpha, 2.0 * static_cast<double>(finetune.lora.rank));
  if (finetune.method == Method::distill) suit("rollout.answers", finetune.rollout.answers, 1);
}

void suit_trained_weights(RecipeDraft& draft, bool had_indexer, std::vector<std::string>& notices) {
  if (draft.recipe.finetune.is_on()) suit_finetuning(draft);
  constexpr std::string_view key = "optimizer.learning_rate";
  double& rate = draft.recipe.optimizer.learning_rate;
  const double suitable = rate_for_trained(draft.recipe);
  const bool is_too_high = rate > 10 * suitable;
  // A stored recipe counts as the user's own once its rate has been lowered to suit.
  const KeySource last_open = is_too_high ? KeySource::stored : KeySource::built_in;
  const auto is_open = [&](std::string_view name) { return draft.source_of(name) <= last_open; };
  TrainingRecipe& training = draft.recipe.training;
  // Its routers are balanced already, and a step of the bias reroutes tokens at once.
  if (is_open("training.bias_step")) training.bias_step = 0;
  if (had_indexer && is_open("indexer.dense") && is_open("indexer.warm_up") &&
      is_open("indexer.learning_rate")) {
    training.indexer_warm_up = 0;
  }
  if (is_open("indexer.dense")) training.indexer_dense = 0;

  if (is_open(key)) {
    rate = suitable;
    notices.push_back(fmt::format("{} is {:g}, to suit a trained model of this width", key, rate));
  } else if (is_too_high && draft.source_of(key) != KeySource::setting) {
    notices.push_back(
        fmt::format("{}: {} is {:g}, which may undo what the model knows; without it "
                    "the run would take {:g}",
                    draft.keys.at(key).place, key, rate, suitable));
  }
}

}  // namespace

ContinuedRecipe continue_from(const RecipeDraft& asked, std::string_view checkpoint_config,
                              std::string_view origin) {
  const Json config = parse_json(checkpoint_config, origin);
  const Recipe start = with_model_of(asked.recipe, config, origin);
  ContinuedRecipe result{asked, {}, {}};
  Attempt done = attempt_changes(asked, KeySource::stored, start, config, origin);
  if (!done.refused.empty() && asked.source_of(done.refused) <= KeySource::inherited) {
    result.notices.push_back(
        fmt::format("{}: {} is that of another model, so the starting model keeps its own keys",
                    asked.keys.at(done.refused).place, done.refused));
    done = attempt_changes(asked, KeySource::file, start, config, origin);
  }
  if (!done.refused.empty()) {
    fail(
        "{}: the starting model has {} = {:.80}, and it cannot be given this value: leave the key "
        "out",
        asked.keys.at(done.refused).place, done.refused, text_of_key(done.refused, done.recipe));
  }
  result.draft.recipe = done.recipe;
  result.config = done.config.dump(2) + '\n';
  suit_trained_weights(result.draft, start.model.has_indexer(), result.notices);
  return result;
}

ContinuedRecipe adapt(const RecipeDraft& asked, const ModelConfig& model) {
  ContinuedRecipe result{asked, {}, {}};
  for (const auto& [key, from] : asked.keys) {
    if (from.source >= KeySource::file && !key_applies(key, asked.recipe))
      fail("{}: {} has no effect on this method with LoRA: leave it out", from.place, key);
  }
  ModelRecipe& own = result.draft.recipe.model = {};
  own.width = model.width;
  own.context = model.context;
  suit_trained_weights(result.draft, false, result.notices);
  return result;
}

}  // namespace kogia
