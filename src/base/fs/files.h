#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/integers.h"

namespace kogia {

// The bytes of a file or pipe. More than `limit` of them is an error.
std::string read_file(const std::filesystem::path& path, Size limit);

// What a folder lists; nothing if it cannot be read.
std::vector<std::filesystem::path> contents_of(const std::filesystem::path& folder);

// "1.5 GB", in powers of ten.
std::string readable_bytes(Size bytes);

}  // namespace kogia
