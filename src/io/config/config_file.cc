#include "io/config/config_file.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "io/adapter/peft_names.h"
#include "io/config/storage_config.h"
#include "io/families/family.h"

namespace kogia {
namespace {

constexpr Size largest_config = 16'000'000;

}  // namespace

ModelConfig read_config(const std::filesystem::path& config_json) {
  std::error_code unreadable;
  if (!std::filesystem::exists(config_json, unreadable) && !unreadable) {
    if (std::filesystem::exists(config_json.parent_path() / adapter_config_file, unreadable)) {
      fail("{} is an adapter: name its base model, and give this folder with --adapter",
           config_json.parent_path().string());
    }
    fail("{} does not exist; a checkpoint is a folder with config.json and .safetensors files",
         config_json.string());
  }
  ModelConfig config =
      translate_config(read_json(config_json, largest_config), config_json.string());
  const std::filesystem::path modelopt = config_json.parent_path() / modelopt_config_file;
  if (config_json.filename() == "config.json" && std::filesystem::exists(modelopt, unreadable)) {
    const std::string origin = modelopt.string();
    const Json json = read_json(modelopt, largest_config);
    const ConfigKeys keys(json, origin);
    read_modelopt(keys.has("quantization") ? keys.object("quantization") : keys, config.storage);
  }
  return config;
}

ModelConfig translate_config(const Json& json, std::string_view origin) {
  const ConfigKeys keys(json, origin);
  if (!keys.has("model_type") && keys.has("n_layers")) {
    keys.refuse("model_type",
                "the model needs it; use the config.json beside the weights, not "
                "the one for DeepSeek's inference code");
  }
  const ModelFamily& family = family_of(keys);
  ModelConfig config;
  config.family = family.model_type;
  const ConfigKeys text =
      family.nested && keys.has("text_config") ? keys.object("text_config") : keys;
  family.read(text, config);
  config.tied_head = keys.flag("tie_word_embeddings", config.tied_head);
  const bool says_inside = text.has("quantization_config") && !keys.has("quantization_config");
  read_storage(says_inside ? text : keys, config);
  return config;
}

}  // namespace kogia
