#include "convert/settings_files.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/fail.h"
#include "base/files.h"
#include "convert/config_writer.h"
#include "convert/tokenizer_writer.h"
#include "io/gguf_generation.h"
#include "text/chat_template.h"
#include "text/encoder_texts.h"
#include "text/tokenizer_gguf.h"

namespace kogia {

namespace fs = std::filesystem;

namespace {

constexpr Size largest_settings_file = 256'000'000;

// Python files hold V4's chat format, and the code that a config's auto_map names. None is run.
bool goes_with_weights(const fs::path& name) {
  static const std::set<fs::path> known = {
      "config.json",     "generation_config.json",  "tokenizer.json",    "tokenizer_config.json",
      "tokenizer.model", "special_tokens_map.json", "added_tokens.json", "vocab.json",
      "merges.txt",      "chat_template.json",      encoder_json_name};
  return known.contains(name) || name.extension() == ".py" || name.extension() == ".jinja" ||
         name.string().starts_with("LICENSE");
}

void add_json_file(std::string name, const Json& value, ConversionPlan& plan) {
  plan.files.push_back({std::move(name), value.dump(2) + '\n'});
}

void add_tokenizer_files(const GgufTokenizer& tokenizer, const Json& begin_id,
                         ConversionPlan& plan) {
  const TokenizerDefinition definition = tokenizer.read();
  // Without this class, transformers may replace tokenizer.json's steps with its family's.
  Json settings = {{"tokenizer_class", "PreTrainedTokenizerFast"}};
  const auto name_token = [&](const char* key, Size id) {
    if (std::string text = spelling_of(definition, id); !text.empty())
      settings[key] = std::move(text);
  };
  if (begin_id.is_number_integer()) name_token("bos_token", begin_id.get<Size>());
  if (definition.end_of_text) name_token("eos_token", *definition.end_of_text);
  for (const auto& [name, source] : tokenizer.chat_templates())
    plan.files.push_back({chat_template_file(name), source});
  plan.files.push_back({"tokenizer.json", tokenizer_json_text(definition)});
  add_json_file("tokenizer_config.json", settings, plan);
}

// Transformers refuses to save a config that has sampling settings and does not sample.
Json generation_settings(const fs::path& gguf) {
  Json settings = read_gguf_generation_config(gguf);
  if (settings["do_sample"] == false) {
    for (const char* key : {"temperature", "top_k", "top_p", "min_p"}) settings.erase(key);
  }
  if (settings["eos_token_id"].empty()) settings.erase("eos_token_id");
  return settings;
}

}  // namespace

void copy_settings_files(const fs::path& folder, ConversionPlan& plan) {
  for (const fs::path part :
       {std::string_view(), std::string_view("encoding"), named_templates_folder}) {
    if (!fs::is_directory(folder / part)) continue;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder / part)) {
      const fs::path name = entry.path().filename();
      if (!goes_with_weights(name) || !entry.is_regular_file()) continue;
      plan.files.push_back({part / name, read_file(entry.path(), largest_settings_file)});
    }
  }
}

void make_settings_files(const ConversionSource& source, Format dtype, ConversionPlan& plan) {
  const Json metadata = gguf_settings(source.metadata());
  const Json config = checkpoint_config(source, metadata, dtype);
  add_json_file("config.json", config, plan);
  // The weights are of use without these.
  const auto attempt = [&](std::string_view what, const auto& add) {
    try {
      add();
    } catch (const Error& error) {
      plan.notes.push_back(fmt::format("left out {}: {}", what, error.what()));
    }
  };
  attempt("the generation settings", [&] {
    add_json_file("generation_config.json", generation_settings(source.path()), plan);
  });
  attempt("the tokenizer", [&] {
    const GgufTokenizer tokenizer(source.path());
    if (tokenizer.exists()) add_tokenizer_files(tokenizer, config["bos_token_id"], plan);
  });
  attempt("the chat encoder's paragraphs", [&] {
    if (const std::optional<EncoderTexts> texts = encoder_texts(source.path())) {
      plan.files.push_back({fs::path("encoding") / encoder_json_name, texts->json()});
    }
  });
}

}  // namespace kogia
