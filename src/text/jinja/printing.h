#pragma once

#include <optional>

#include "text/jinja/value.h"

// The brackets, quotes and commas around a container's items are never trusted, because the input
// decides their sequence.
namespace kogia::jinja {

// Python's str and repr.
Text printed(const Value& value);
Text represented(const Value& value);

struct JsonStyle {
  bool ascii = false;
  bool sorted = false;
  std::optional<Text> indent;
  Text comma{", ", false};
  Text colon{": ", false};
};
// Python's json.dumps.
Text json_text(const Value& value, const JsonStyle& style);

}  // namespace kogia::jinja
