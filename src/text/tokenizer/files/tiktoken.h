#pragma once

// Moonshot's tokenizers, for Kimi and Moonlight. tiktoken.model ranks the tokens, and has no
// merges.

#include <filesystem>
#include <string_view>

#include "text/tokenizer/definition.h"

namespace kogia {

// The file has no pattern either. This one is in the Python class that comes with it.
inline constexpr std::string_view kimi_pattern =
    R"([\p{Han}]+|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*)"
    R"([\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+)"
    R"([\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
    R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

// Gives `bpe` the merges with which it encodes as tiktoken does, where a token's id is its rank.
void merge_by_rank(BpeDefinition& bpe);

// Also reads the tokenizer_config.json beside it, which names the added tokens.
TokenizerDefinition read_tiktoken(const std::filesystem::path& path);

}  // namespace kogia
