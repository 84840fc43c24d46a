#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace kogia {

// `kogia` in $XDG_CACHE_HOME or ~/.cache. The command line uses it unless told otherwise.
std::filesystem::path default_cache_folder();

// What a disk cache holds for one model and its copies, at one precision and on one kind of device.
struct CachedPrompts {
  std::string model;  // for people: the first copy's path, its precision and its device
  std::int64_t tokens = 0;
  std::int64_t bytes = 0;
  std::int64_t last_used = 0;  // seconds since 1970
};

// The latest used first.
std::vector<CachedPrompts> list_cache(const std::filesystem::path& folder);
// Removes the cache's own files and no others, and returns their bytes. Running models go on.
std::int64_t clear_cache(const std::filesystem::path& folder);

}  // namespace kogia
