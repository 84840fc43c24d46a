#include "io/hub/listing.h"

#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/json.h"
#include "io/hub/errors.h"
#include "io/hub/names.h"
#include "io/safetensors/safetensors.h"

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
  const std::set<std::string> shards = read_shard_index(index, origin);
  for (const std::string& name : shards) {
    if (!name.ends_with(".safetensors")) {
      fail("{} names '{}', which is not a safetensors file inside the checkpoint", origin,
           printable_ascii(name));
    }
  }
  return {shards.begin(), shards.end()};
}

}  // namespace kogia::hub
