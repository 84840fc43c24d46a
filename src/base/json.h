#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "base/integers.h"

namespace kogia {

using Json = nlohmann::json;

// Errors name `origin`. Nesting deeper than 128 levels is refused.
Json parse_json(std::string_view text, std::string_view origin);
Json read_json(const std::filesystem::path& path, Size limit = 256'000'000);

// Models' files are written for Python, where true is the number 1 and any number but 0 is true.
// These give any other value as it is.
Json as_python_number(const Json& value);
Json as_python_flag(const Json& value);

// For the library's `error` in parsing.
[[noreturn]] void refuse_json(std::string_view origin, const std::exception& error);

}  // namespace kogia
