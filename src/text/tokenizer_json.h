#pragma once

#include <filesystem>

#include "text/definition.h"

namespace kogia {

// Reads NAME.json, and NAME_config.json if it lies beside it. A setting that would change ids and
// has no place in the definition is refused.
TokenizerDefinition read_tokenizer_json(const std::filesystem::path& path);

}  // namespace kogia
