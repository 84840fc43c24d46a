#pragma once

#include <array>
#include <map>
#include <tuple>

#include "backend/cpu/kernels/kernels.h"

namespace kogia {

// Processors differ in the prefetching that reads their memory fastest. So decode's first products
// of each format and size take turns with a few ways, and the later ones keep to the quickest.
class PrefetchTuner {
 public:
  static constexpr std::array<Prefetch, 5> ways = {
      {{8192, true}, {2048, true}, {512, true}, {0, true}, {12288, false}}};
  static constexpr Size rounds = 7;

  class Trials {
   public:
    [[nodiscard]] const Prefetch& next() const {
      return ways[is_done() ? best_ : count_ % ways.size()];
    }
    // The time of a product that ran as next() said.
    void record(double seconds);

   private:
    [[nodiscard]] bool is_done() const { return count_ == rounds * ways.size(); }

    std::array<std::array<double, rounds>, ways.size()> seconds_{};
    std::size_t count_ = 0;
    std::size_t best_ = 0;
  };

  // Null for a product that is too short to time, or once there are too many kinds.
  Trials* trials_for(Format format, Size bytes, Size tokens);

 private:
  std::map<std::tuple<Format, Size, Size>, Trials> trials_;
};

}  // namespace kogia
