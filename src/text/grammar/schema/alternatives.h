#pragma once

#include <vector>

#include "text/grammar/schema/schema_document.h"

namespace kogia::grammar {

// Multiplies out $ref, allOf, anyOf, oneOf, nullable and conditions. A value fits `schemas` if it
// has the Shape of one of the results.
std::vector<Schemas> alternatives_of(SchemaDocument& document, const Schemas& schemas);

}  // namespace kogia::grammar
