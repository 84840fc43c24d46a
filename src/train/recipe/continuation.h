#pragma once

// What a recipe means for a model that is already trained.

#include <string>
#include <string_view>
#include <vector>

#include "train/recipe/draft.h"

namespace kogia {

struct ContinuedRecipe {
  RecipeDraft draft;   // it describes the model
  std::string config;  // config.json, unquantized
  std::vector<std::string> notices;
};

// The model is the checkpoint's, with the changes that its weights allow. Another change that the
// user asks for is an Error. Rates and stages that the user leaves open suit trained weights.
ContinuedRecipe continue_from(const RecipeDraft& asked, std::string_view checkpoint_config,
                              std::string_view origin);

// The same for a run that only adds an adapter to `model`. It has no config.
ContinuedRecipe adapt(const RecipeDraft& asked, const ModelConfig& model);

}  // namespace kogia
