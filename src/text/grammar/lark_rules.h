#pragma once

#include <string_view>

#include "text/grammar/shared_rules.h"

namespace kogia::grammar {

// The texts of a Lark grammar's `start`. An Error names what is malformed or not supported.
Rule lark_rule(SharedRules& shared, std::string_view definition, Spelling spelling);

}  // namespace kogia::grammar
