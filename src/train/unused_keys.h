#pragma once

#include <string_view>

#include "train/recipe/draft.h"

namespace kogia {

// Whether another value of `key` would give another model or another run.
bool has_effect(const Recipe& recipe, std::string_view key);

// Fails for a --set that has none.
void refuse_unused_settings(const RecipeDraft& draft);

}  // namespace kogia
