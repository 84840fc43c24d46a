#include "runtime/random_past.h"

#include "backend/cpu/stored_rows.h"
#include "io/weight_random.h"

namespace kogia {

void fill_with_random_past(SequenceCache& cache, Size tokens, CpuBackend& cpu) {
  for (const CacheStream& stream : cache.streams()) {
    if (stream.width == 0) continue;
    const Interval rows = stream.live_rows(tokens);
    cache.own_rows(stream, rows);
    constexpr Size batch = 256;
    cpu.pool.for_each(divide_up(rows.end - rows.begin, batch), [&](Size index, int thread) {
      Arena& scratch = cpu.scratch[thread];
      const Arena::Scope scope(scratch);
      const Size first = rows.begin + index * batch;
      const Interval own{first, std::min(first + batch, rows.end)};
      const std::span<float> values = scratch.array<float>(stream.width);
      std::byte* const bytes = scratch.bytes(batch * stream.row_bytes());
      for (Size row = own.begin; row < own.end; ++row) {
        WeightRandom random(WeightRandom(row * std::ssize(cache.streams()) + stream.id).next());
        for (float& value : values) {
          // The sum of four bytes, which the multiplication leaves in the top 16 bits.
          const std::uint64_t sum = (random.next() & 0x00FF00FF00FF00FF) * 0x0001000100010001 >> 48;
          value = (static_cast<float>(static_cast<int>(sum)) - 510) / 148;
        }
        write_row(cpu.kernels, stream, values.data(), bytes + (row - first) * stream.row_bytes(),
                  scratch);
      }
      std::vector<std::span<std::byte>> runs;
      cache.visit_rows(stream, own, [&](std::span<std::byte> run) { runs.push_back(run); });
      cache.pool().scatter(bytes, runs);
    });
  }
  cache.jump(tokens);
}

}  // namespace kogia
