#pragma once

// The two JSON documents that say which files a model has.

#include <filesystem>
#include <set>
#include <string>
#include <string_view>

namespace kogia::hub {

using FileNames = std::set<std::string, std::less<>>;

struct Listing {
  std::string commit;
  FileNames files;  // only to look names up in: these are not checked
};

// Reads the answer to /api/models/REPOSITORY/revision/REVISION.
Listing parse_listing(std::string_view text, std::string_view origin);

// The safetensors files that an index names, all inside the checkpoint.
FileNames shard_names(const std::filesystem::path& index, std::string_view origin);

}  // namespace kogia::hub
