#pragma once

// The keys of a recipe file: their names, the values that they take, and their fields.

#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "train/recipe/recipe.h"

namespace kogia {

constexpr Size recipe_format = 1;
constexpr Size fewest_tokens = 258;  // the bytes, and a document's two ends

// The first alternative stands for any type that no key takes.
using RecipeValue =
    std::variant<std::monostate, double, bool, std::string, std::vector<std::string>>;

struct RecipeKey {
  std::string_view name;  // section.key
  // Returns what is wrong with the value, or nothing.
  std::function<std::string(const RecipeValue&)> set;
  std::function<RecipeValue()> get;
  std::vector<RecipeValue> samples;  // values that it takes, to try its effect with
  bool applies = true;               // to this recipe's model and method

  [[nodiscard]] std::string text() const;  // the value, in TOML
};

// They refer to `recipe`.
std::vector<RecipeKey> keys_of(Recipe& recipe);
// Those that a run stores: only those that apply, so that older runs' texts still match.
std::vector<RecipeKey> stored_keys_of(Recipe& recipe);

// `key` is the name of one.
bool key_applies(std::string_view key, Recipe recipe);
std::string text_of_key(std::string_view key, Recipe recipe);
void copy_key(std::string_view key, Recipe from, Recipe& to);
// `recipe` with each of the key's samples.
std::vector<Recipe> variants_of(Recipe recipe, std::string_view key);

std::string_view word_for(Attention kind);
std::string_view word_for(Method method);
std::string_view word_for(Positions positions);
std::string_view word_for(ResidualKind residual);
std::string_view word_for(RouterScore score);

}  // namespace kogia
