#pragma once

#include <filesystem>

#include "base/json.h"

namespace kogia {

// A GGUF model's sampling defaults and end-of-text ids, as the generation_config.json that means
// the same. Errors name the GGUF key.
Json read_gguf_generation_config(const std::filesystem::path& first_part);

}  // namespace kogia
