#include "hub/listing.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/files.h"
#include "base/json.h"
#include "hub/errors.h"
#include "hub/names.h"

namespace kogia::hub {
namespace {

std::string text_at(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : std::string();
}

}  // namespace

Listing parse_listing(std::string_view text, std::string_view origin) {
  const auto foreign = [&] {
    return Unavailable(fmt::format(
        "{} does not answer as a Hugging Face hub does: check HF_ENDPOINT and any proxy", origin));
  };
  Json answer;
  try {
    answer = parse_json(text, origin);
  } catch (const Error&) {
    throw foreign();
  }
  Listing listing{text_at(answer, "sha"), {}};
  if (!is_hash(listing.commit) || !answer["siblings"].is_array()) throw foreign();
  for (const Json& file : answer["siblings"]) listing.files.insert(text_at(file, "rfilename"));
  return listing;
}

FileNames shard_names(const std::filesystem::path& index, std::string_view origin) {
  const Json document = parse_json(read_file(index, 256'000'000), origin);
  const auto map = document.find("weight_map");
  if (map == document.end() || !map->is_object() || map->empty()) {
    fail("{} has no weight_map that names the shards", origin);
  }
  FileNames shards;
  for (const Json& shard : *map) {
    if (!shard.is_string())
      fail("{} has a {} where a file name belongs", origin, shard.type_name());
    shards.insert(shard.get_ref<const std::string&>());
  }
  for (const std::string& name : shards) {
    if (!stays_inside(name) || !name.ends_with(".safetensors")) {
      fail("{} names '{}', which is not a safetensors file inside the checkpoint", origin,
           printable(name));
    }
  }
  return shards;
}

}  // namespace kogia::hub
