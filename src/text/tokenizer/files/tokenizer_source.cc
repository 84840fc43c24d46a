#include "text/tokenizer/files/tokenizer_source.h"

#include "io/gguf/gguf_paths.h"
#include "kogia/tokenizer.h"
#include "text/tokenizer/files/tiktoken.h"
#include "text/tokenizer/files/tokenizer_gguf.h"
#include "text/tokenizer/files/tokenizer_json.h"

namespace kogia {
namespace {

bool file_exists(const std::filesystem::path& path) {
  std::error_code unreadable;
  return std::filesystem::exists(path, unreadable);
}

}  // namespace

TokenizerSource::TokenizerSource(const std::filesystem::path& path) : file(path) {
  std::error_code unreadable;  // reported when the file is opened
  if (std::filesystem::is_directory(path, unreadable)) {
    file /= "tokenizer.json";
    if (!file_exists(file) && file_exists(path / tiktoken_file)) file = path / tiktoken_file;
    if (file_exists(file)) return;
  }
  if (const auto gguf = find_gguf(path)) {
    file = *gguf;
    is_gguf = true;
  }
}

bool TokenizerSource::is_tiktoken() const { return file.filename() == tiktoken_file; }

TokenizerDefinition TokenizerSource::read() const {
  if (is_tiktoken()) return read_tiktoken(file);
  return is_gguf ? GgufTokenizer(file).read() : read_tokenizer_json(file);
}

bool has_tokenizer(const std::filesystem::path& path) {
  const TokenizerSource source(path);
  return source.is_gguf ? GgufTokenizer(source.file).exists() : file_exists(source.file);
}

}  // namespace kogia
