#pragma once

#include <filesystem>
#include <string_view>

#include "base/json.h"
#include "io/config/model_config.h"

namespace kogia {

// Translates a config.json, as released or as transformers saves it. Every size and relation in
// the result has been checked; docs/models.md lists the keys and limits. Errors name `origin`.
ModelConfig read_config(const std::filesystem::path& config_json);
ModelConfig translate_config(const Json& json, std::string_view origin);

}  // namespace kogia
