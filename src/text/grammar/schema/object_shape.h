#pragma once

#include "text/grammar/schema/shape.h"

namespace kogia::grammar {

// Fills in what a shape says of properties, given its `property_count`.
void gather_properties(SchemaDocument& document, const Schemas& schemas, Shape& shape);

}  // namespace kogia::grammar
