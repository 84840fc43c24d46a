#pragma once

#include <vector>

#include "grammar/schema_document.h"

namespace kogia::grammar {

// Multiplies out $ref, allOf, anyOf, oneOf and nullable. A value fits `schemas` if it has the Shape
// of one of the results. In strict mode, a oneOf whose branches may overlap is an Error.
std::vector<Schemas> alternatives_of(SchemaDocument& document, const Schemas& schemas);

}  // namespace kogia::grammar
