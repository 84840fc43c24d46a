#include "backend/cuda/probes.h"

#include <algorithm>
#include <random>

#include "base/timing.h"

namespace kogia::cuda {
namespace {

// Doubles the size until it is the largest, or one call takes long enough. prepare(size) returns
// that call, which returns its amount of work.
template <class Prepare>
double best_rate(CudaBackend& gpu, Size size, Size largest, const Prepare& prepare) {
  constexpr double long_enough = 0.02;
  for (;; size *= 2) {
    const StepScope step(gpu, 0);
    const auto call = prepare(size);
    double amount = 0;
    const auto seconds_each = [&](int calls) {
      gpu.queue().finish();
      const double all = seconds_of([&] {
        for (int i = 0; i < calls; ++i) amount = call();
        gpu.queue().finish();
      });
      return all / calls;
    };
    const double once = std::min(seconds_each(1), seconds_each(1));  // the first loads its kernel
    if (once < long_enough && size < largest) continue;
    return amount / seconds_each(std::clamp(static_cast<int>(long_enough / once), 1, 100));
  }
}

// BF16 values of either sign near 1. Zeros would draw less power, and might be compressed.
std::byte* random_bytes(CudaBackend& gpu, Size bytes) {
  std::vector<std::uint32_t> words(4093);
  std::minstd_rand random;
  for (std::uint32_t& word : words) word = (random() * 2654435761U & 0x80FF80FF) | 0x3F003F00;
  const Tensor all = gpu.tensor(1, bytes / 4);
  const FloatView pattern{reinterpret_cast<float*>(words.data()), 1, std::ssize(words), 0};
  gpu.copy(gpu.table(Tensor::of(pattern)), all);
  return all.data;
}

bool has_room(CudaBackend& gpu) { return gpu.device().free_bytes() > Size{4} << 30; }

}  // namespace

double measure_bandwidth(CudaBackend& gpu) {
  return best_rate(gpu, 1 << 20, has_room(gpu) ? 1 << 30 : 1 << 28, [&](Size bytes) {
    const ProbeJob job{random_bytes(gpu, bytes), bytes, 16 * gpu.processors(),
                       gpu.array<unsigned>(1)};
    return [&gpu, job] {
      gpu.queue().launch(Kernel::probe, {job.blocks, full_block}, job);
      return static_cast<double>(job.bytes);
    };
  });
}

double measure_arithmetic(CudaBackend& gpu) {
  return best_rate(gpu, 128, has_room(gpu) ? 8192 : 4096, [&](Size side) {
    const auto square = [&] {
      return Activations{random_bytes(gpu, 2 * side * side), side, as_int(side), as_int(side),
                         Format::bf16};
    };
    return [&gpu, side,
            product = BlasGemm{{square()}, {square()}, {activations(gpu.tensor(side, side))}}] {
      gpu.queue().multiply(product);
      return 2 * static_cast<double>(side * side * side);
    };
  });
}

}  // namespace kogia::cuda
