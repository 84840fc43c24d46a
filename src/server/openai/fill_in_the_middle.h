#pragma once

#include <vector>

#include "server/api.h"

namespace kogia::server {

// The prompt that asks for what lies between `prefix` and the body's `suffix`, in the model's own
// tokens. Neither text can become a control token.
std::vector<TokenId> fill_in_the_middle(const Request& request, const Field& prefix);

}  // namespace kogia::server
