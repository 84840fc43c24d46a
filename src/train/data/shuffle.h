#pragma once

#include <bit>
#include <cstdint>

#include "base/integers.h"

namespace kogia {

// A hash of both, through SplitMix64's finalizer. Saved runs depend on its exact values.
constexpr std::uint64_t hash_step(std::uint64_t state, std::uint64_t value) {
  std::uint64_t bits = (state + 1) * 0x9E3779B97F4A7C15 + value;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

// Element `index` of a permutation of [0, count), with no table: a Feistel network on the next
// power of four, applied until it lands in the range.
constexpr Size shuffled(Size index, Size count, std::uint64_t key) {
  constexpr int rounds = 8;
  const auto half = (std::bit_width(static_cast<std::uint64_t>(count)) + 1) / 2;
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  auto value = static_cast<std::uint64_t>(index);
  do {
    for (int round = 0; round < rounds; ++round) {
      const std::uint64_t low = value & mask;
      value = low << half | ((value >> half ^ hash_step(key + round, low)) & mask);
    }
  } while (value >= static_cast<std::uint64_t>(count));
  return static_cast<Size>(value);
}

}  // namespace kogia
