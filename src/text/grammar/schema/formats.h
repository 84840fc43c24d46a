#pragma once

#include <string>
#include <string_view>

#include "text/grammar/schema/number_rules.h"

namespace kogia::grammar {

struct Format {
  std::string pattern{};  // for its usual strings; empty if it admits any
  int longest = unbounded;
  NumberRange numbers{};
};

// One of JSON Schema's formats, or of those that OpenAPI and pydantic add. Null if it is unknown.
const Format* format_named(std::string_view name);

}  // namespace kogia::grammar
