#pragma once

// A recipe before it is checked, with where each of its values came from.

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "train/recipe/recipe.h"

namespace kogia {

// Starts the recipe that a run with --init stores.
constexpr std::string_view continued_recipe_comment =
    "# The model came from --init. Its config.json may have settings that recipes lack.\n";

// From the least to the most deliberate.
enum class KeySource : std::uint8_t {
  built_in,   // or a default
  stored,     // by a run, for fresh weights
  inherited,  // a file's base, or the recipe that a run with --init stored
  file,
  setting,  // --set
};

struct RecipeDraft {
  struct Origin {
    KeySource source = KeySource::built_in;
    std::string place;  // for messages
  };

  Recipe recipe;
  std::string origin;
  std::map<std::string_view, Origin> keys;  // those that were set, and where last

  [[nodiscard]] KeySource source_of(std::string_view key) const;
  // The recipe, or an Error at the place of a key whose value does not suit the others'.
  [[nodiscard]] Recipe checked() const;
};

// As read_recipe. With no name, it starts from the defaults.
RecipeDraft draft_recipe(std::string_view name_or_path, std::span<const std::string> overrides);
RecipeDraft draft_stored_recipe(std::string_view text, std::span<const std::string> overrides);

}  // namespace kogia
