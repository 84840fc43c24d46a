#pragma once

// Which files in a folder hold a checkpoint's weights.

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace kogia {

// Hidden files are left out: macOS puts a `._` twin beside each file on foreign disks.
std::set<std::string> names_ending(const std::filesystem::path& folder, std::string_view ending);

// Any .safetensors file at all, or the first that an index names.
bool has_shards(const std::filesystem::path& folder);

// model.safetensors, or else those that the index names, or else every .safetensors file. If one
// is missing or there are none, the error says what is there instead.
std::vector<std::filesystem::path> find_shards(const std::filesystem::path& folder);

}  // namespace kogia
