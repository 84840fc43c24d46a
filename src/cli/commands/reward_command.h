#pragma once

#include "kogia/train.h"

namespace kogia::cli {

// Runs a shell command for each batch of answers. It reads one JSON object a line, and prints one
// number a line.
RewardCallback reward_from(std::string command);

}  // namespace kogia::cli
