#pragma once

#include <cstddef>
#include <cstdint>

namespace kogia {

// Sizes, positions and offsets are signed and 64 bits wide: positions × vocabulary passes 2³¹.
using Size = std::int64_t;
using TokenId = std::int32_t;

struct Interval {
  Size begin = 0;
  Size end = 0;
};

constexpr Size divide_up(Size value, Size divisor) { return (value + divisor - 1) / divisor; }
constexpr Size round_up(Size value, Size multiple) { return divide_up(value, multiple) * multiple; }

}  // namespace kogia
