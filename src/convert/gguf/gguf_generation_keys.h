#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "convert/gguf/gguf_writer.h"
#include "io/config/model_config.h"
#include "text/tokenizer/definition.h"

namespace kogia {

// Sets the keys for a checkpoint's generation_config.json. What GGUF has no key for goes under one
// that only kogia reads, and is noted. `tokenizer` may be empty.
void add_generation_keys(const std::filesystem::path& folder, const ModelConfig& model,
                         const TokenizerDefinition& tokenizer, GgufHeader& header,
                         std::vector<std::string>& notes);

}  // namespace kogia
