#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/integers.h"

namespace kogia {

// The bytes of a file or pipe. More than `limit` of them is an error.
std::string read_file(const std::filesystem::path& path, Size limit);

// "1.5 GB", in powers of ten.
std::string readable_bytes(Size bytes);

}  // namespace kogia
