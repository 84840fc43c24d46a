#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "convert/gguf/gguf_writer.h"
#include "io/config/model_config.h"

namespace kogia {

// Sets the keys for a checkpoint's tokenizer, chat format and generation settings, and notes what
// of them GGUF cannot hold. The model may have more ids than the tokenizer.
void add_tokenizer_keys(const std::filesystem::path& folder, const ModelConfig& model,
                        GgufHeader& header, std::vector<std::string>& notes);

}  // namespace kogia
