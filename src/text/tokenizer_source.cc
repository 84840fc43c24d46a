#include "text/tokenizer_source.h"

#include "base/files.h"
#include "io/gguf_paths.h"
#include "kogia/tokenizer.h"
#include "text/json_field.h"
#include "text/tokenizer_gguf.h"
#include "text/tokenizer_json.h"
#include "text/utf8.h"

namespace kogia {
namespace {

constexpr Size largest_template = 16'000'000;

bool file_exists(const std::filesystem::path& path) {
  std::error_code unreadable;
  return std::filesystem::exists(path, unreadable);
}

// `listed` is one template, or a list of named ones.
std::optional<std::string> default_template(const JsonField& listed) {
  if (!listed.is_set()) return std::nullopt;
  if (!listed.json().is_array()) return listed.text();
  for (const JsonField& entry : listed.items()) {
    if (entry["name"].text() == "default") return entry["template"].text();
  }
  return std::nullopt;
}

}  // namespace

TokenizerSource::TokenizerSource(const std::filesystem::path& path) : file(path) {
  std::error_code unreadable;  // reported when the file is opened
  if (std::filesystem::is_directory(path, unreadable)) {
    file /= "tokenizer.json";
    if (file_exists(file)) return;
  }
  if (const auto gguf = find_gguf(path)) {
    file = *gguf;
    is_gguf = true;
  }
}

TokenizerDefinition TokenizerSource::read() const {
  return is_gguf ? GgufTokenizer(file).read() : read_tokenizer_json(file);
}

bool has_tokenizer(const std::filesystem::path& path) {
  const TokenizerSource source(path);
  return source.is_gguf ? GgufTokenizer(source.file).exists() : file_exists(source.file);
}

std::string read_template_file(const std::filesystem::path& file) {
  return std::string(without_byte_order_mark(read_file(file, largest_template)));
}

std::map<std::string, std::string> template_tokens(const std::filesystem::path& path) {
  const TokenizerSource source(path);
  std::map<std::string, std::string> tokens;
  if (source.is_gguf) {
    const GgufTokenizer gguf(source.file);
    for (const std::string name : {"bos_token", "eos_token"}) {
      if (const auto token = gguf.named_token("tokenizer.ggml." + name + "_id"))
        tokens[name] = *token;
    }
  } else if (const std::string config = tokenizer_config_path(source.file); file_exists(config)) {
    const Json settings = read_json(config);
    for (const char* name : {"bos_token", "eos_token", "unk_token", "pad_token"}) {
      const JsonField token = JsonField(settings, config)[name];
      if (token.is_set())
        tokens[name] = (token.json().is_object() ? token["content"] : token).text();
    }
  }
  return tokens;
}

std::optional<std::string> chat_template(const std::filesystem::path& path) {
  const TokenizerSource source(path);
  if (source.is_gguf) return GgufTokenizer(source.file).chat_template();
  const std::filesystem::path apart = source.file.parent_path() / "chat_template.jinja";
  if (file_exists(apart)) return read_template_file(apart);
  const std::string config = tokenizer_config_path(source.file).string();
  if (!file_exists(config)) return std::nullopt;
  const Json settings = read_json(config);
  return default_template(JsonField(settings, config)["chat_template"]);
}

}  // namespace kogia
