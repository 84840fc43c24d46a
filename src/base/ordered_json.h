#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "base/integers.h"

namespace kogia {

// Keeps the order of keys, in linear time. Errors start with `what`.
nlohmann::ordered_json parse_ordered_json(std::string_view text, std::string_view what,
                                          Size deepest);

}  // namespace kogia
