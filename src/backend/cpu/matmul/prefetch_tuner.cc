#include "backend/cpu/matmul/prefetch_tuner.h"

#include <algorithm>

namespace kogia {

void PrefetchTuner::Trials::record(double seconds) {
  if (is_done()) return;
  seconds_[count_ % ways.size()][count_ / ways.size()] = seconds;
  ++count_;
  if (!is_done()) return;
  for (auto& times : seconds_) std::ranges::sort(times);
  // Other programs only ever add time, so the quicker half of the rounds says most.
  const auto typical = [](const auto& times) { return times[1] + times[2] + times[3]; };
  best_ = std::ranges::min_element(seconds_, {}, typical) - seconds_.begin();
}

PrefetchTuner::Trials* PrefetchTuner::trials_for(Format format, Size bytes, Size tokens) {
  constexpr Size fewest_bytes = 1 << 20;
  constexpr std::size_t most_kinds = 1024;
  const std::tuple kind{format, bytes, tokens};
  if (bytes < fewest_bytes || (trials_.size() == most_kinds && !trials_.contains(kind)))
    return nullptr;
  return &trials_[kind];
}

}  // namespace kogia
