#pragma once

// The levels that --think and /think take.

#include <string>
#include <string_view>

#include "kogia/chat.h"

namespace kogia::cli {

// Why `origin` cannot take this setting; empty if it is a level.
std::string think_problem(std::string_view setting, std::string_view origin);
// An empty one leaves the format's default.
void apply_think(std::string_view setting, Conversation& conversation);

}  // namespace kogia::cli
