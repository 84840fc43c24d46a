#pragma once

// Configs of model_type "kogia", for combinations of ideas that no released family has.

#include <string_view>

#include "io/config/config_keys.h"
#include "io/config/model_config.h"

namespace kogia {

constexpr std::string_view own_family = "kogia";
constexpr Size own_format = 1;  // the value of `kogia_format`

void read_own_config(const ConfigKeys& keys, ModelConfig& config);

}  // namespace kogia
