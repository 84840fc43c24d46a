#pragma once

// From a recipe to its model, and back.

#include "base/json.h"
#include "io/config/model_config.h"
#include "train/recipe/recipe.h"

namespace kogia {

// With no family, so that two are equal if they compute alike.
ModelConfig model_of(const Recipe& recipe);

// Whether `recipe` is sound and has that model.
bool has_model(const Recipe& recipe, const ModelConfig& model);

// `recipe` with the model of a config.json, as far as recipes have keys for it. The keys that this
// model does not use keep their values.
Recipe with_model_of(Recipe recipe, const Json& config, std::string_view origin);

}  // namespace kogia
