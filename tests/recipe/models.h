#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "train/recipe/recipe.h"

namespace kogia::test {

using Settings = std::vector<std::string>;

ModelConfig config_of(const Recipe& recipe);
// Of the checkpoint with this config.json, once `recipe` continues it.
ModelConfig continued_config(const Recipe& recipe, const std::string& config_text);
std::string config_text_of(const std::filesystem::path& checkpoint);
// As transformers counts them: without drafters, routers' biases and hash tables.
Size parameter_count(const ModelConfig& config);

}  // namespace kogia::test
