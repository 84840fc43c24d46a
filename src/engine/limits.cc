#include "engine/limits.h"

#include <algorithm>

namespace kogia {

// All threads read a buffer in huge pages, far larger than the caches. Processors differ in how
// many streams a thread needs and in whether prefetching helps, so this is the best of several
// ways.
double measure_bandwidth(Device& device) {
  constexpr Size piece = 8 * 1'000'064;  // streams a power of two apart would share memory banks
  const Size pieces = std::clamp<Size>(available_memory() / 4 / piece, 1,
                                       std::max<Size>(128, Size{4} * device.pool.threads()));
  const Memory buffer((pieces + 1) * piece);
  auto* const values = reinterpret_cast<float*>(buffer.data());
  constexpr Size count = piece / sizeof(float);
  device.pool.for_each(pieces, [&](Size i, int) { std::fill_n(values + i * count, count, 1.0F); });
  double best = 0;
  for (const Size streams : {1, 2, 4, 8}) {
    for (const Size ahead : {Size{0}, 1024 / streams}) {
      constexpr int passes = 3;
      const double seconds = seconds_of([&] {
        for (int pass = 0; pass < passes; ++pass) {
          device.pool.for_each(pieces, [&](Size i, int) {
            device.kernels.stream_sum(values + i * count, count, streams, ahead);
          });
        }
      });
      best = std::max(best, static_cast<double>(passes * pieces * piece) / seconds);
    }
  }
  return best;
}

double measure_arithmetic(Device& device, bool int8) {
  constexpr Size piece = 96 << 20;
  const Size pieces = Size{32} * device.pool.threads();
  const double seconds = seconds_of([&] {
    device.pool.for_each(pieces, [&](Size, int) { device.kernels.spin_arithmetic(int8, piece); });
  });
  return static_cast<double>(pieces * piece) / seconds;
}

}  // namespace kogia
