#include "train/unused_keys.h"

#include "base/fail.h"
#include "train/optimizers/schedule.h"
#include "train/recipe/conflicts.h"
#include "train/recipe/description.h"
#include "train/recipe/keys.h"

namespace kogia {
namespace {

// All that a run takes from its recipe, but for the model.
struct RunPlan {
  RunPlan(Recipe recipe, const ModelConfig& model)
      : shape{recipe.training.steps, recipe.training.batch, recipe.training.sequence_length},
        optimizer(optimizer_settings(recipe)),
        finetune(recipe.finetune) {
    // A short trial run may round a stage away, and should take the flags of the long one.
    recipe.training.steps = 1000;
    for (Size step = 1; step <= recipe.training.steps; ++step) {
      steps.push_back(step_settings(recipe, model, step));
    }
  }
  bool operator==(const RunPlan&) const = default;

  std::array<Size, 3> shape;
  OptimizerRecipe optimizer;
  FinetuneRecipe finetune;
  std::vector<StepSettings> steps;
};

}  // namespace

bool has_effect(const Recipe& recipe, std::string_view key) {
  if (!key_applies(key, recipe)) return false;
  const ModelConfig model = model_of(recipe);
  const RunPlan plan(recipe, model);
  return std::ranges::any_of(variants_of(recipe, key), [&](const Recipe& other) {
    return find_conflict(other) || !has_model(other, model) || RunPlan(other, model) != plan;
  });
}

void refuse_unused_settings(const RecipeDraft& draft) {
  for (const auto& [key, from] : draft.keys) {
    if (from.source != KeySource::setting || has_effect(draft.recipe, key)) continue;
    fail(
        "{}: {} has no effect on this model and optimizer: leave it out, or also set the switch "
        "that uses it",
        from.place, key);
  }
}

}  // namespace kogia
