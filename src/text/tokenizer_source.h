#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "text/definition.h"

namespace kogia {

// The file that holds a model's tokenizer. In a folder, tokenizer.json comes before a GGUF model.
struct TokenizerSource {
  // `path` is as for Tokenizer.
  explicit TokenizerSource(const std::filesystem::path& path);

  [[nodiscard]] TokenizerDefinition read() const;

  std::filesystem::path file;  // it may not exist
  bool is_gguf = false;
};

// A template file, without a byte order mark.
std::string read_template_file(const std::filesystem::path& file);

// What transformers gives a chat template: `bos_token` and the like, where the model names them.
std::map<std::string, std::string> template_tokens(const std::filesystem::path& path);

}  // namespace kogia
