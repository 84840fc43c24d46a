#pragma once

#include <span>

#include "io/config/model_config.h"

namespace kogia {

// Adds a position's code to its token's embedding.
void add_position(AddedPositions kind, Size position, std::span<float> embedding);

}  // namespace kogia
