#include "train/run/run_record.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/digest.h"
#include "base/fail.h"
#include "base/json.h"
#include "io/config/config_file.h"
#include "text/utf8.h"
#include "train/recipe/draft.h"

namespace kogia {
namespace {

template <class Record, class Visit>
void visit_keys(Record& record, const Visit& visit) {
  visit("recipe", record.recipe);
  visit("config", record.config);
  visit("seed", record.seed);
  visit("data_fingerprint", record.data_fingerprint);
  visit("valid_fingerprint", record.valid_fingerprint);
  visit("start_digest", record.start_digest);
  if (record.format > 1) visit("asked", record.asked);
  visit("overrides", record.overrides);
  visit("data", record.data);
  visit("valid", record.valid);
  visit("init", record.init);
  visit("bf16", record.bf16);
  visit("save_every", record.save_every);
}

// A record may lack these.
template <class Record, class Visit>
void visit_later_keys(Record& record, const Visit& visit) {
  visit("frozen_digest", record.frozen_digest);
  visit("rewards", record.rewards);
  visit("has_own_reward", record.has_own_reward);
  visit("adapter", record.adapter);
  visit("teacher", record.teacher);
  visit("init_name", record.init_name);
  visit("columns", record.columns);
  visit("epochs", record.epochs);
}

// Only a run that has been on a GPU has these.
template <class Record, class Visit>
void visit_gpu_keys(Record& record, const Visit& visit) {
  visit("uses_gpu", record.uses_gpu);
  visit("is_exact", record.is_exact);
  visit("gpu_micro_tokens", record.gpu_micro_tokens);
}

template <class Value>
Json recorded(const Value& value) {
  return value;
}

// JSON's strings are UTF-8, so any other path is a list of its bytes.
Json recorded(const std::filesystem::path& path) {
  const std::string& name = path.native();
  return is_utf8(name) ? Json(name) : Json(std::vector<unsigned char>(name.begin(), name.end()));
}

Json recorded(const std::vector<std::filesystem::path>& paths) {
  Json list = Json::array();
  for (const std::filesystem::path& path : paths) list.push_back(recorded(path));
  return list;
}

template <class Value>
void recall(const Json& json, Value& value) {
  json.get_to(value);
}

void recall(const Json& json, std::filesystem::path& path) {
  if (!json.is_array()) return recall<>(json, path);
  const auto bytes = json.get<std::vector<unsigned char>>();
  path = std::string(bytes.begin(), bytes.end());
}

void recall(const Json& json, std::vector<std::filesystem::path>& paths) {
  for (const Json& item : json.get_ref<const Json::array_t&>()) recall(item, paths.emplace_back());
}

std::string checksum(const RunRecord& record) {
  Digest digest = Digest::sha256();
  digest.add(record.identity());
  return digest.finish();
}

}  // namespace

std::string RunRecord::identity() const {
  return fmt::format("{}\n{}\n{} {} {} {}{}{}{}", recipe, config, seed, data_fingerprint,
                     valid_fingerprint, start_digest, frozen_digest, fmt::join(rewards, "\n"),
                     has_own_reward ? "+" : "");
}

ModelConfig model_config(const RunRecord& record) {
  constexpr std::string_view origin = "the run's config.json";
  ModelConfig config = translate_config(parse_json(record.config, origin), origin);
  config.engram.token_map = record.token_map;
  return config;
}

std::string recipe_file_text(const RunRecord& record) {
  if (record.init.empty()) return record.recipe;
  return std::string(continued_recipe_comment) + record.recipe;
}

std::string record_text(const RunRecord& record) {
  Json json = {{"format", record.format}, {"checksum", checksum(record)}};
  const auto put = [&](const char* key, const auto& value) { json[key] = recorded(value); };
  visit_keys(record, put);
  if (record.format > 1) visit_later_keys(record, put);
  if (record.gpu_micro_tokens > 0) visit_gpu_keys(record, put);
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

RunRecord read_record(const std::filesystem::path& file) {
  const Json json = read_json(file);
  RunRecord record;
  try {
    record.format = json.at("format");
    if (record.format < 1 || record.format > RunRecord::newest_format) {
      fail(
          "{} has format {}, and this version of kogia reads up to {}: resume with the one that "
          "wrote it",
          file.string(), record.format, RunRecord::newest_format);
    }
    visit_keys(record, [&](const char* key, auto& value) { recall(json.at(key), value); });
    const auto if_there = [&](const char* key, auto& value) {
      if (json.contains(key)) recall(json[key], value);
    };
    visit_later_keys(record, if_there);
    visit_gpu_keys(record, if_there);
    if (json.at("checksum") == checksum(record)) return record;
  } catch (const Json::exception& error) {
    fail("{} is damaged: {:.200}", file.string(), error.what());
  }
  fail("{} is damaged: its checksum does not match", file.string());
}

}  // namespace kogia
