#include "ops/expert_waves.h"

#include <algorithm>

#include "base/fs/streamed_reads.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"

namespace kogia {
namespace {

bool is_in_file(const Weight& weight) {
  return weight.repacked != nullptr && !weight.is_repacked();
}

// The first of `shares`, with about that much to read from files.
std::span<ExpertShare> next_wave(std::span<ExpertShare> shares, Size wave_bytes) {
  Size count = 0;
  for (Size bytes = 0; count < std::ssize(shares) && bytes < wave_bytes; ++count) {
    for (const Weight* weight : shares[count].expert->matrices()) {
      bytes += is_in_file(*weight) ? weight->bytes() : 0;
    }
  }
  return shares.first(count);
}

void run_wave(Pass& pass, std::span<const ExpertShare> wave, Tensor x, const std::int32_t* rows,
              float limit, Tensor results) {
  const auto scope = pass.scope();
  const Size first = wave[0].first;
  const Tensor gates =
      pass.tensor(wave.back().first + wave.back().slots - first, wave[0].expert->gate.rows);
  const Tensor ups = pass.tensor(gates.rows, gates.cols);
  const auto widen = pass.arena().array<Product>(2 * std::ssize(wave));
  for (Size i = 0; const auto& [expert, slot, slots] : wave) {
    const Tensor input = rows != nullptr ? x : x.row_range(slot, slots);
    const std::int32_t* const chosen = rows != nullptr ? rows + slot : nullptr;
    widen[i++] = {&expert->gate, 0, input, gates.row_range(slot - first, slots), chosen};
    widen[i++] = {&expert->up, 0, input, ups.row_range(slot - first, slots), chosen};
  }
  multiply(pass, widen, "experts");
  const Tensor hidden = swiglu(pass, gates, ups, limit);
  const auto narrow = pass.arena().array<Product>(std::ssize(wave));
  for (Size i = 0; const auto& [expert, slot, slots] : wave) {
    narrow[i++] = {&expert->down, 0, hidden.row_range(slot - first, slots),
                   results.row_range(slot, slots)};
  }
  multiply(pass, narrow, "experts");
}

}  // namespace

void read_wave_ahead(Pass& pass, std::span<const ExpertShare> wave) {
  constexpr Size page = MappedFile::huge_page;
  std::vector<std::span<const std::byte>> ranges;
  const auto add = [&](const std::byte* data, Size bytes) {
    for (Size at = 0; at < bytes; at += std::ssize(ranges.back())) {
      const Size left_in_page = page - reinterpret_cast<std::intptr_t>(data + at) % page;
      ranges.emplace_back(data + at, std::min(left_in_page, bytes - at));
    }
  };
  for (const ExpertShare& share : wave) {
    for (const Weight* weight : share.expert->matrices()) {
      if (!is_in_file(*weight)) continue;
      add(weight->data, weight->rows * weight->row_bytes());
      add(weight->scales.data, weight->scale_bytes());
    }
  }
  if (ranges.empty()) return;
  const auto timed = pass.timed("read ahead");
  pass.for_rows(std::ssize(ranges), page / 32, [&](Size i) { fetch_pages(ranges[i]); });
}

void run_shares(Pass& pass, std::span<ExpertShare> shares, Tensor x, const std::int32_t* rows,
                float limit, Tensor results) {
  const auto is_idle = [](const ExpertShare& share) { return share.slots == 0; };
  std::span<ExpertShare> left(shares.begin(),
                              std::remove_if(shares.begin(), shares.end(), is_idle));
  while (!left.empty()) {
    const std::span<ExpertShare> wave = next_wave(left, pass.device().wave_bytes);
    left = left.subspan(wave.size());
    read_wave_ahead(pass, wave);
    run_wave(pass, wave, x, rows, limit, results);
  }
}

}  // namespace kogia
