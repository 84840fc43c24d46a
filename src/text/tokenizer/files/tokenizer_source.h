#pragma once

#include <filesystem>

#include "text/tokenizer/definition.h"

namespace kogia {

// The file that holds a model's tokenizer. In a folder, tokenizer.json comes before
// tiktoken.model, and that before a GGUF model.
struct TokenizerSource {
  // `path` is as for Tokenizer.
  explicit TokenizerSource(const std::filesystem::path& path);

  [[nodiscard]] bool is_tiktoken() const;
  [[nodiscard]] TokenizerDefinition read() const;

  std::filesystem::path file;  // it may not exist
  bool is_gguf = false;
};

}  // namespace kogia
