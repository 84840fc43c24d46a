#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "train/recipe/recipe.h"

namespace kogia {

struct Conflict {
  std::string_view key;
  std::string problem;
};

// The first key whose value does not suit the others'. Keys that the model does not use never do.
std::optional<Conflict> find_conflict(const Recipe& recipe);

}  // namespace kogia
