#include "models.h"

#include <nlohmann/json.hpp>

#include "base/fs/files.h"
#include "io/config/config_file.h"
#include "io/config/config_weights.h"
#include "model/transformer.h"
#include "train/recipe/continuation.h"

namespace kogia::test {
namespace {

ModelConfig translated(const std::string& text) {
  return translate_config(parse_json(text, "config.json"), "config.json");
}

}  // namespace

ModelConfig config_of(const Recipe& recipe) {
  return translated(config_json(recipe, recipe.vocabulary, 0, 1));
}

ModelConfig continued_config(const Recipe& recipe, const std::string& config_text) {
  return translated(continue_from({recipe, "recipe", {}}, config_text, "config.json").config);
}

std::string config_text_of(const std::filesystem::path& checkpoint) {
  return read_file(checkpoint / "config.json", 1'000'000);
}

Size parameter_count(const ModelConfig& config) {
  ConfigWeights shapes(config);
  const Transformer model(config, shapes, Precision::exact);
  Size count = 0;
  for (const auto& [id, weight] : model.registry().weights) {
    if (id.role != Role::router_bias && id.role != Role::router_table)
      count += weight.rows * weight.cols;
  }
  return count;
}

}  // namespace kogia::test
