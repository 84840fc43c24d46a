#pragma once

#include "text/jinja/value.h"

namespace kogia::jinja {

// Whether Python's type has such a method, and Jinja's sandbox allows it.
bool has_method(const Value& object, std::string_view name);
// `object.name` prefers a method to an item, and `object[key]` the reverse.
Value attribute_of(const Value& object, const Text& name);
Value item_of(const Value& object, const Value& key);
// The bounds are integers or none.
Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step);

}  // namespace kogia::jinja
