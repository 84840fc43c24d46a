#pragma once

#include <cstdint>
#include <initializer_list>

#include "io/weight_source.h"

namespace kogia {

// SplitMix64, whose bits are the same on every platform.
class WeightRandom {
 public:
  explicit WeightRandom(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
  }

 private:
  std::uint64_t state_;
};

// Each weight has a sequence of its own.
inline WeightRandom random_for(std::uint64_t seed, const WeightId& id) {
  for (const Size part : {static_cast<Size>(id.role), id.layer, id.expert, Size{id.bias}}) {
    seed = WeightRandom(seed).next() ^ static_cast<std::uint64_t>(part);
  }
  return WeightRandom(WeightRandom(seed).next());
}

}  // namespace kogia
