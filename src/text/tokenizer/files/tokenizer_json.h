#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/json.h"
#include "io/chat_files.h"
#include "text/tokenizer/definition.h"

namespace kogia {

class JsonField;

// What ByteLevel's `use_regex` stands for.
inline constexpr std::string_view gpt2_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// Digits asks Rust's standard library, which also knows the numerals of Unicode 17.
inline constexpr std::string_view digit_pattern =
    R"([\p{N}\x{11de0}-\x{11de9}\x{16ff4}-\x{16ff6}])";

// By SplitRule::Behavior.
inline constexpr std::array split_behavior_names = {"Isolated", "Removed", "MergedWithPrevious",
                                                    "MergedWithNext", "Contiguous"};

// NAME_config.json for NAME.json, and tokenizer_config.json for tiktoken.model.
inline std::filesystem::path tokenizer_config_path(const std::filesystem::path& path) {
  const std::string name = path.filename() == tiktoken_file ? "tokenizer" : path.stem().string();
  return path.parent_path() / (name + "_config.json");
}

// What that file holds, if it exists, with the tokens that only special_tokens_map.json names.
Json read_tokenizer_config(const std::filesystem::path& path);

// The added token with this text, or else the vocabulary's with this spelling.
std::optional<TokenId> find_token(const TokenizerDefinition& definition, const std::string& text);

// The config names a token by its text, or by an object with that text as its `content`.
const std::string& token_text(const JsonField& name);

// Takes the end of text from the config, and without a template also the tokens around a prompt.
void read_prompt_tokens(const std::filesystem::path& path, bool has_template,
                        TokenizerDefinition& definition);

// Reads NAME.json, and NAME_config.json if it lies beside it. A setting that would change ids and
// has no place in the definition is refused.
TokenizerDefinition read_tokenizer_json(const std::filesystem::path& path);

}  // namespace kogia
