#pragma once

#include <filesystem>
#include <string_view>

#include "text/definition.h"

namespace kogia {

// What ByteLevel's `use_regex` stands for.
inline constexpr std::string_view gpt2_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// Reads NAME.json, and NAME_config.json if it lies beside it. A setting that would change ids and
// has no place in the definition is refused.
TokenizerDefinition read_tokenizer_json(const std::filesystem::path& path);

}  // namespace kogia
