#include "convert/gguf/gguf_generation_keys.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/fail.h"
#include "io/config/config_keys.h"
#include "io/config/config_limits.h"
#include "io/gguf/gguf_generation.h"
#include "text/tokenizer/files/tokenizer_json.h"

namespace kogia {
namespace {

// Those of the ids under `key`, one or a list, that the model has.
std::vector<TokenId> listed_ids(const Json& settings, const char* key, Size vocabulary) {
  std::vector<TokenId> ids;
  for (const Json& id : settings.value(key, Json())) {
    if (id.is_number() && id >= 0 && id < vocabulary) ids.push_back(id.get<TokenId>());
  }
  return ids;
}

// A model that has other towers may name its ids only under `text_config`.
std::vector<TokenId> ids_in_config(const Json& config, const char* key, Size vocabulary) {
  const auto text = config.find("text_config");
  const bool is_inside =
      config.value(key, Json()).is_null() && text != config.end() && text->is_object();
  return listed_ids(is_inside ? *text : config, key, vocabulary);
}

// Takes what it sets out of `rest`. llama.cpp has defaults of its own, so none is left to it.
void add_sampling(const ConfigKeys& keys, Size context, Json& rest, GgufHeader& header) {
  const auto take = [&](const char* name, double most, double usual) {
    rest.erase(name);
    return keys.number(name, {0, most}, usual);
  };
  if (const double penalty = take("repetition_penalty", 1e6, 1); penalty != 1) {
    header.number("general.sampling.penalty_repeat", penalty);
    header.count("general.sampling.penalty_last_n",
                 keys.integer("repetition_window", {0, most_context}, context));
    rest.erase("repetition_window");
  }
  rest.erase("do_sample");
  // In GGUF, any of these turns sampling on.
  if (!keys.flag("do_sample", false)) return;
  header.number("general.sampling.temp", take("temperature", 1e6, 1));
  header.number("general.sampling.top_p", take("top_p", 1, 1));
  header.number("general.sampling.min_p", take("min_p", 1, 0));
  header.count("general.sampling.top_k",
               std::max<Size>(keys.integer("top_k", {-1, most_context}, 0), 0));
  rest.erase("top_k");
}

// Returns those that GGUF has no room for.
std::vector<TokenId> add_ending_ids(std::vector<TokenId> ends, std::optional<TokenId> end_of_text,
                                    GgufHeader& header) {
  if (end_of_text) {
    std::erase(ends, *end_of_text);
    ends.insert(ends.begin(), *end_of_text);
  }
  for (const char* name : {"eos", "eot", "eom"}) {
    if (ends.empty()) break;
    header.count(fmt::format("tokenizer.ggml.{}_token_id", name), ends[0]);
    ends.erase(ends.begin());
  }
  return ends;
}

// Those that a reader of the file would add to `ends`.
std::vector<TokenId> other_ending_ids(const std::vector<TokenId>& ends,
                                      const TokenizerDefinition& tokenizer) {
  std::vector<TokenId> others;
  const auto add = [&](std::optional<TokenId> id) {
    if (id && std::ranges::count(ends, *id) == 0) others.push_back(*id);
  };
  add(tokenizer.end_of_text);
  for (const char* text : gguf_ending_tokens) add(find_token(tokenizer, text));
  return others;
}

}  // namespace

void add_generation_keys(const std::filesystem::path& folder, const ModelConfig& model,
                         const TokenizerDefinition& tokenizer, GgufHeader& header,
                         std::vector<std::string>& notes) {
  const std::string file = folder / "generation_config.json";
  const Json config = read_json(folder / "config.json");
  const Json settings = std::filesystem::exists(file) ? read_json(file) : Json::object();
  const ConfigKeys keys(settings, file);
  Json rest = Json::object();
  for (const std::string& name : keys.names()) rest[name] = settings[name];

  add_sampling(keys, model.context, rest, header);
  const auto take_ids = [&](const char* key) {
    rest.erase(key);
    const std::vector<TokenId> ids = listed_ids(settings, key, model.vocabulary);
    return ids.empty() ? ids_in_config(config, key, model.vocabulary) : ids;
  };
  for (const auto& [key, name] : {std::pair{"bos_token_id", "bos"}, {"pad_token_id", "padding"}}) {
    const std::vector<TokenId> ids = take_ids(key);
    if (!ids.empty()) header.count(fmt::format("tokenizer.ggml.{}_token_id", name), ids[0]);
  }
  std::vector<TokenId> ends = take_ids("eos_token_id");
  if (ends.empty() && tokenizer.end_of_text) ends = {*tokenizer.end_of_text};
  const std::vector<TokenId> more = add_ending_ids(ends, tokenizer.end_of_text, header);
  if (!more.empty()) rest["eos_token_id"] = more;

  for (const char* label : {"transformers_version", "_from_model_config", "use_cache"})
    rest.erase(label);
  const std::vector<std::string> names = ConfigKeys(rest, file).names();
  if (const auto spared = other_ending_ids(ends, tokenizer); !spared.empty())
    rest[not_ending_key] = spared;
  if (!rest.empty()) header.text(gguf_generation_key, rest.dump());
  if (names.empty()) return;
  notes.push_back(fmt::format(
      "GGUF has no keys for generation_config.json's {}, so only kogia finds them in this file",
      printable_ascii(fmt::format("{}", fmt::join(names, ", ")))));
}

}  // namespace kogia
