#include "text/chat_template.h"

#include "base/ascii.h"
#include "base/files.h"
#include "kogia/tokenizer.h"
#include "text/json_field.h"
#include "text/tokenizer_gguf.h"
#include "text/tokenizer_json.h"
#include "text/tokenizer_source.h"
#include "text/utf8.h"

namespace kogia {
namespace {

constexpr Size largest_template = 16'000'000;

// Empty if the file is absent.
Json read_settings(const std::string& config) {
  std::error_code absent;
  return std::filesystem::exists(config, absent) ? read_json(config) : Json::object();
}

using Templates = std::map<std::string, std::string>;

Templates templates_in_files(const std::filesystem::path& folder) {
  Templates templates;
  std::error_code absent;
  for (const auto& entry :
       std::filesystem::directory_iterator(folder / named_templates_folder, absent)) {
    if (entry.path().extension() == ".jinja")
      templates[entry.path().stem()] = read_template_file(entry.path());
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
    for (const std::string name : {"bos_token", "eos_token"}) {
      if (const auto token = gguf.named_token("tokenizer.ggml." + name + "_id"))
        tokens[name] = *token;
    }
  } else {
    const std::string older = source.file.parent_path() / "special_tokens_map.json";
    for (const std::string& file : {older, std::string(tokenizer_config_path(source.file))}) {
      const Json settings = read_settings(file);
      for (const char* name : {"bos_token", "eos_token", "unk_token", "pad_token"}) {
        const JsonField token = JsonField(settings, file)[name];
        if (token) tokens[name] = token_text(token);
      }
    }
  }
  return tokens;
}

Templates chat_templates(const std::filesystem::path& path) {
  const TokenizerSource source(path);
  if (source.is_gguf) return GgufTokenizer(source.file).chat_templates();
  Templates templates = templates_in_files(source.file.parent_path());
  const std::string config = tokenizer_config_path(source.file);
  const Json settings = read_settings(config);
  templates.merge(templates_in_settings(JsonField(settings, config)["chat_template"]));
  return templates;
}

std::filesystem::path chat_template_file(const std::string& name) {
  if (name == default_template_name) return "chat_template.jinja";
  if (name.find('/') != std::string::npos) fail("a chat template's name cannot hold a slash");
  return std::filesystem::path(named_templates_folder) / (name + ".jinja");
}

std::optional<std::string> chat_template(const std::filesystem::path& path) {
  const Templates templates = chat_templates(path);
  const auto found = templates.find(default_template_name);
  return found == templates.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace kogia
