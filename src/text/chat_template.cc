#include "text/chat_template.h"

#include "base/ascii.h"
#include "base/fs/files.h"
#include "io/chat_files.h"
#include "kogia/tokenizer.h"
#include "text/json_field.h"
#include "text/tokenizer/files/tokenizer_gguf.h"
#include "text/tokenizer/files/tokenizer_json.h"
#include "text/tokenizer/files/tokenizer_source.h"
#include "text/utf8.h"

namespace kogia {
namespace {

constexpr Size largest_template = 16'000'000;

using Templates = std::map<std::string, std::string>;

Templates templates_in_files(const std::filesystem::path& folder) {
  Templates templates;
  std::error_code absent;
  for (const std::filesystem::path& file : contents_of(folder / named_templates_folder)) {
    if (file.extension() == ".jinja") templates[file.stem()] = read_template_file(file);
  }
  const std::filesystem::path usual = folder / chat_template_file(default_template_name);
  if (std::filesystem::exists(usual, absent))
    templates[default_template_name] = read_template_file(usual);
  return templates;
}

// `listed` is one template, or a list of named ones.
Templates templates_in_settings(const JsonField& listed) {
  if (!listed) return {};
  if (!listed.value().is_array()) return {{default_template_name, listed.text()}};
  Templates templates;
  for (const JsonField& entry : listed.items())
    templates[entry["name"].text()] = entry["template"].text();
  return templates;
}

}  // namespace

std::string read_template_file(const std::filesystem::path& file) {
  return std::string(without_byte_order_mark(read_file(file, largest_template)));
}

std::map<std::string, std::string> template_tokens(const std::filesystem::path& path) {
  const TokenizerSource source(path);
  std::map<std::string, std::string> tokens;
  if (source.is_gguf) {
    const GgufTokenizer gguf(source.file);
    for (const auto& [name, key] : special_token_keys) {
      if (const auto token = gguf.named_token(key)) tokens[name] = *token;
    }
    return tokens;
  }
  const std::string config = tokenizer_config_path(source.file);
  const Json settings = read_tokenizer_config(source.file);
  for (const auto& [name, key] : special_token_keys) {
    if (const JsonField token = JsonField(settings, config)[name]) tokens[name] = token_text(token);
  }
  return tokens;
}

Templates chat_templates(const std::filesystem::path& path) {
  const TokenizerSource source(path);
  if (source.is_gguf) return GgufTokenizer(source.file).chat_templates();
  Templates templates = templates_in_files(source.file.parent_path());
  const std::string config = tokenizer_config_path(source.file);
  const Json settings = read_tokenizer_config(source.file);
  templates.merge(templates_in_settings(JsonField(settings, config)["chat_template"]));
  return templates;
}

std::filesystem::path chat_template_file(const std::string& name) {
  if (name == default_template_name) return default_template_file;
  if (name.find('/') != std::string::npos) fail("a chat template's name cannot hold a slash");
  return std::filesystem::path(named_templates_folder) / (name + ".jinja");
}

std::optional<std::string> chat_template(const std::filesystem::path& path) {
  const Templates templates = chat_templates(path);
  const auto found = templates.find(default_template_name);
  return found == templates.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace kogia
