#pragma once

#include "ops/pass.h"

namespace kogia {

// The most that the device's threads can do together, measured now. All are per second.

// Bytes read from a buffer far larger than the caches, which is kept between measurements.
class BandwidthProbe {
 public:
  explicit BandwidthProbe(Device& device);

  [[nodiscard]] double measure() const;

 private:
  [[nodiscard]] float* piece(Size index) const;

  Device& device_;
  Size pieces_;
  Memory buffer_;
};

// Multiplications and additions, in float32 or in int8 dot products.
double measure_arithmetic(Device& device, bool int8);

// 0 of no values.
double median(std::vector<double> values);

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace kogia
