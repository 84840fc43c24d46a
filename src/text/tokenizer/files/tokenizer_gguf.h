#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "base/fs/mapping.h"
#include "io/gguf/gguf_file.h"
#include "text/tokenizer/definition.h"

namespace kogia {

// The special tokens' names in tokenizer_config.json, and the keys of their ids in GGUF.
inline constexpr std::pair<const char*, const char*> special_token_keys[] = {
    {"bos_token", "tokenizer.ggml.bos_token_id"},
    {"eos_token", "tokenizer.ggml.eos_token_id"},
    {"unk_token", "tokenizer.ggml.unknown_token_id"},
    {"pad_token", "tokenizer.ggml.padding_token_id"},
    {"sep_token", "tokenizer.ggml.seperator_token_id"},  // so spelled
    {"mask_token", "tokenizer.ggml.mask_token_id"}};

// The rest of tokenizer_config.json, as a JSON object. It changes no id.
inline constexpr const char* gguf_tokenizer_config_key = "kogia.tokenizer_config";

// The `tokenizer.` keys of a GGUF model.
class GgufTokenizer {
 public:
  explicit GgufTokenizer(const std::filesystem::path& first_part);

  [[nodiscard]] bool exists() const;
  // A setting that would change ids and has no place in the definition is refused.
  [[nodiscard]] TokenizerDefinition read() const;
  [[nodiscard]] std::map<std::string, std::string> chat_templates() const;  // by name
  [[nodiscard]] std::optional<std::string> text(std::string_view key) const;
  // The token whose id is under `key`.
  [[nodiscard]] std::optional<std::string> named_token(std::string_view key) const;

 private:
  // Empty if absent.
  [[nodiscard]] std::vector<std::string_view> texts(std::string_view key) const;
  void read_merges(TokenizerDefinition& definition) const;
  void read_tokens(TokenizerDefinition& definition) const;

  std::string origin_;
  std::unique_ptr<MappedFile> file_;
  GgufMetadata metadata_;
};

}  // namespace kogia
