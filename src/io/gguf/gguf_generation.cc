#include "io/gguf/gguf_generation.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/fail.h"
#include "io/config/config_keys.h"
#include "io/config/config_limits.h"
#include "io/gguf/gguf_parts.h"

namespace kogia {
namespace {

std::set<Size> gguf_ending_ids(const GgufMetadata& metadata) {
  std::set<Size> ids;
  for (const char* key : {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                          "tokenizer.ggml.eom_token_id"}) {
    const auto found = metadata.find(key);
    const Size id = found == metadata.end() ? -1 : found->second.integer().value_or(-1);
    if (id >= 0 && id <= most_tokens) ids.insert(id);  // some converters write -1 for none
  }
  const auto list = metadata.find("tokenizer.ggml.tokens");
  if (list == metadata.end()) return ids;
  const std::vector<std::string_view> tokens = list->second.strings();
  for (Size id = 0; id < std::ssize(tokens); ++id) {
    if (std::ranges::count(gguf_ending_tokens, tokens[id]) > 0) ids.insert(id);
  }
  return ids;
}

void take_sampling_hint(const ConfigKeys& hints, const std::string& key, const Json& value,
                        Json& config) {
  const auto sampler = [&](const char* name, const Json& setting) {
    config[name] = setting;
    config["do_sample"] = true;
  };
  // To llama.cpp, a temperature or top-k below 0 is as 0, and a window of -1 is the whole text.
  if (key == "temp") {
    sampler("temperature", std::max(hints.number(key, {-1e6, 1e6}), 0.0));
  } else if (key == "top_k") {
    sampler("top_k", std::max<Size>(hints.integer(key, {-most_context, most_context}), 0));
  } else if (key == "top_p" || key == "min_p") {
    sampler(key.c_str(), hints.number(key, {0, 1}));
  } else if (key == "penalty_repeat") {
    config["repetition_penalty"] = hints.number(key, {1e-6, 1e6});
  } else if (key == "penalty_last_n") {
    const Size window = hints.integer(key, {-1, most_context});
    if (window >= 0) config["repetition_window"] = window;
  } else if (key == "sequence") {
    hints.refuse(key, "kogia's samplers have a fixed order");
  } else if (as_python_number(value) != 0 && !key.starts_with("mirostat_") &&
             key != "xtc_threshold") {  // those only tune a sampler that another key turns on
    hints.refuse(key, "kogia does not have this sampler");
  }
}

}  // namespace

Json read_gguf_generation_config(const std::filesystem::path& first_part,
                                 std::vector<std::string>& notices) {
  const std::string origin = first_part.string();
  const auto file = map_gguf_part(first_part);
  const GgufMetadata metadata = parse_gguf_metadata(file->bytes(), origin);
  const Json settings = gguf_settings(metadata);

  Json config = {{"do_sample", false}};
  if (const std::string own = ConfigKeys(settings, origin).label(gguf_generation_key);
      !own.empty()) {
    const Json more = parse_json(own, fmt::format("{} of {}", gguf_generation_key, origin));
    if (!more.is_object()) fail("{}: {} must hold a JSON object", origin, gguf_generation_key);
    config.update(more);
  }
  constexpr const char* prefix = "general.sampling.";
  const Json sampling = gguf_settings_under(settings, prefix);
  const ConfigKeys hints(sampling, origin, prefix);
  for (const std::string& key : hints.names()) {
    try {
      take_sampling_hint(hints, key, sampling[key], config);
    } catch (const Error& error) {
      notices.push_back(fmt::format("{}, so it is not used", error.what()));
    }
  }
  Json ends = Json::array();
  const Json spared = config.value(not_ending_key, Json());
  for (const Size id : gguf_ending_ids(metadata)) {
    if (std::count(spared.begin(), spared.end(), id) == 0) ends.push_back(id);
  }
  for (const Json& id : config["eos_token_id"]) ends.push_back(id);
  config["eos_token_id"] = std::move(ends);
  config.erase(not_ending_key);
  return config;
}

}  // namespace kogia
