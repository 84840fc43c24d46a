#include "convert/settings_files.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/fs/files.h"
#include "convert/config_writer.h"
#include "io/chat_files.h"
#include "io/config/quantization_config.h"
#include "io/gguf/gguf_config.h"
#include "io/gguf/gguf_generation.h"
#include "io/safetensors/safetensors.h"
#include "text/chat_template.h"
#include "text/encoder_texts.h"
#include "text/tokenizer/files/tokenizer_gguf.h"
#include "text/tokenizer/files/tokenizer_json.h"
#include "text/tokenizer/files/tokenizer_writer.h"
#include "text/tokenizer/token_map.h"

namespace kogia {

namespace fs = std::filesystem;

namespace {

constexpr Size largest_settings_file = 256'000'000;

// Python files hold V4's chat format, and the code that a config's auto_map names. None is run.
bool goes_with_weights(const fs::path& name) {
  static const std::set<fs::path> known = {"config.json",        "generation_config.json",
                                           "tokenizer.json",     "tokenizer_config.json",
                                           "tokenizer.model",    "vocab.json",
                                           "merges.txt",         encoder_json_name,
                                           modelopt_config_file, tiktoken_file};
  return known.contains(name) || std::ranges::count(chat_settings_files, name) > 0 ||
         name.extension() == ".py" || name.extension() == ".jinja" ||
         name.string().starts_with("LICENSE");
}

void add_json_file(std::string name, const Json& value, ConversionPlan& plan) {
  plan.files.push_back({std::move(name), value.dump(2) + '\n'});
}

void add_tokenizer_files(const GgufTokenizer& tokenizer, ConversionPlan& plan) {
  const TokenizerDefinition definition = tokenizer.read();
  Json settings = parse_json(tokenizer.text(gguf_tokenizer_config_key).value_or("{}"),
                             gguf_tokenizer_config_key);
  if (!settings.is_object()) fail("{} must hold a JSON object", gguf_tokenizer_config_key);
  // Without this class, transformers may replace tokenizer.json's steps with its family's.
  settings["tokenizer_class"] = "PreTrainedTokenizerFast";
  for (const auto& [name, key] : special_token_keys) {
    const std::optional<std::string> text = tokenizer.named_token(key);
    if (text && find_token(definition, *text)) settings[name] = *text;
  }
  for (const auto& [name, source] : tokenizer.chat_templates())
    plan.files.push_back({chat_template_file(name), source});
  plan.files.push_back({"tokenizer.json", tokenizer_json_text(definition)});
  add_json_file("tokenizer_config.json", settings, plan);
}

Json generation_settings(const fs::path& gguf, std::vector<std::string>& notes) {
  Json settings = read_gguf_generation_config(gguf, notes);
  if (settings["eos_token_id"].empty()) settings.erase("eos_token_id");
  return settings;
}

// A folder has no place for Engram's token map, and makes it from its tokenizer.
void check_token_map(const ConversionSource& source) {
  ModelConfig config = source.config();
  const std::vector<std::int32_t> stored = std::exchange(config.engram.token_map, {});
  if (stored.empty()) return;
  std::string problem = "its tokenizer gives another";
  try {
    fill_token_map(config, Tokenizer(source.path()));
  } catch (const Error& error) {
    problem = error.what();
  }
  if (config.engram.token_map == stored) return;
  fail(
      "{}: a folder cannot hold this model's engram.token_map, only make it from the tokenizer, "
      "but {}",
      source.path().string(), problem);
}

// Of the metadata. The keys under `general.sampling.` get notes of their own.
void note_keys_left_out(const Json& metadata, std::vector<std::string>& notes) {
  std::set<std::string> carried = {
      "general.architecture",         "general.type",   "general.alignment", "general.file_type",
      "general.quantization_version", gguf_encoder_key, gguf_generation_key, gguf_pairing_key,
      gguf_tokenizer_config_key};
  for (const auto& [name, key] : special_token_keys) carried.insert(key);
  for (const char* key : {"model", "pre", "tokens", "token_type", "merges", "add_bos_token",
                          "add_eos_token", "eot_token_id", "eom_token_id"}) {
    carried.insert(fmt::format("tokenizer.ggml.{}", key));
  }
  const std::string starts[] = {metadata["general.architecture"].get<std::string>() + '.', "split.",
                                "general.sampling.", std::string(gguf_template_key)};
  std::vector<std::string> keys;
  for (const auto& entry : metadata.items()) {
    const auto leads = [&](const std::string& start) { return entry.key().starts_with(start); };
    if (!carried.contains(entry.key()) && std::ranges::none_of(starts, leads))
      keys.push_back(entry.key());
  }
  if (keys.empty()) return;
  notes.push_back(
      fmt::format("left out the keys that a folder has no place for: {}", fmt::join(keys, ", ")));
}

}  // namespace

void copy_settings_files(const fs::path& folder, ConversionPlan& plan) {
  std::set<std::string> others;
  for (const fs::path part : {"", encoder_folder, named_templates_folder}) {
    if (!fs::is_directory(folder / part)) continue;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder / part)) {
      const fs::path name = entry.path().filename();
      if (!entry.is_regular_file() || name.string().starts_with('.')) continue;
      if (goes_with_weights(name)) {
        plan.files.push_back({part / name, read_file(entry.path(), largest_settings_file)});
      } else if (name.extension() == ".json" && name != shard_index_file) {
        others.insert(printable_ascii((part / name).string()));
      }
    }
  }
  if (others.empty()) return;
  plan.notes.push_back(
      fmt::format("left out settings that the model does not run by: {}", fmt::join(others, ", ")));
}

void make_settings_files(const ConversionSource& source, Format dtype, ConversionPlan& plan) {
  check_token_map(source);
  const Json metadata = gguf_settings(source.metadata());
  add_json_file("config.json", checkpoint_config(source, metadata, dtype), plan);
  note_keys_left_out(metadata, plan.notes);
  // The weights are of use without these.
  const auto attempt = [&](std::string_view what, const auto& add) {
    try {
      add();
    } catch (const Error& error) {
      plan.notes.push_back(fmt::format("left out {}: {}", what, error.what()));
    }
  };
  attempt("the generation settings", [&] {
    add_json_file("generation_config.json", generation_settings(source.path(), plan.notes), plan);
  });
  attempt("the tokenizer", [&] {
    const GgufTokenizer tokenizer(source.path());
    if (tokenizer.exists()) add_tokenizer_files(tokenizer, plan);
  });
  attempt("the chat encoder's paragraphs", [&] {
    if (const std::optional<EncoderTexts> texts = encoder_texts(source.path())) {
      plan.files.push_back({fs::path(encoder_folder) / encoder_json_name, texts->json()});
    }
  });
}

}  // namespace kogia
