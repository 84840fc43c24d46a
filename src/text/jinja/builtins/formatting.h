#pragma once

#include "text/jinja/builtins/builtins.h"

namespace kogia::jinja {

// `pattern % values`, with %s, %r, %d and %%.
Text percent_formatted(const Text& pattern, const Value& values);
// `pattern.format(...)`, with {}, {0} and {name}.
Text brace_formatted(const Text& pattern, const Arguments& arguments);

}  // namespace kogia::jinja
