#pragma once

#include "text/grammar/schema/schema_document.h"

namespace kogia::grammar {

// Why something cannot be enforced where a value must not fit it.
inline constexpr const char* negated =
    "it stands within `not`, `if`, or a `oneOf` whose branches may overlap";

// What `not`, `if`, dependencies and a discriminator ask of a value, as unions of simpler schemas.
Schemas conditions_of(SchemaDocument& document, const Schema& schema);

// One of the branches of the oneOf of `owner`, together with the negations of the others.
const Schema& sole_branch(SchemaDocument& document, const Schema& owner, const Schema& branch);

}  // namespace kogia::grammar
