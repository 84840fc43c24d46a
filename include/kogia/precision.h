#pragma once

#include <cstdint>

namespace kogia {

enum class Precision : std::uint8_t {
  fast,   // int8 products with 4-bit weights, and a 16-bit cache
  exact,  // float32 activations and cache, for checking
};

}  // namespace kogia
