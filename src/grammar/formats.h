#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace kogia::grammar {

// A pattern for the usual strings of one of JSON Schema's formats.
std::optional<std::string> format_pattern(std::string_view format);

}  // namespace kogia::grammar
