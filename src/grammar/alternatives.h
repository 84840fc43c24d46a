#pragma once

#include <vector>

#include "grammar/schema_document.h"

namespace kogia::grammar {

// Multiplies out $ref, allOf, anyOf, oneOf and nullable. A value fits `schemas` if it has the Shape
// of one of the results. A oneOf whose branches may overlap cannot be enforced.
std::vector<Schemas> alternatives_of(SchemaDocument& document, const Schemas& schemas);

}  // namespace kogia::grammar
