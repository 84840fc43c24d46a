#pragma once

// Small valid configs for tests to vary.

#include <string>
#include <string_view>

#include "io/config/model_config.h"

namespace kogia::test {

// A two-layer config of `family`. `keys` is a run of JSON members, which replace earlier ones.
std::string config_text(std::string_view family, std::string_view keys = "");
ModelConfig small_config(std::string_view family, std::string_view keys = "");

}  // namespace kogia::test
