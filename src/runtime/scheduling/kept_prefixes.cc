#include "runtime/scheduling/kept_prefixes.h"

namespace kogia {

bool Reuse::consider(const History& history, const ReusePoints& points,
                     std::span<const TokenId> prompt) {
  const Size point = points.shared_with(prompt);
  shared = std::max(shared, std::min(point, history.length()));
  const Size spared = history.reach(prompt.first(point + 1));
  if (spared <= reach) return false;
  source = &history;
  reach = spared;
  return true;
}

void KeptPrefixes::keep(const History& history, const ReusePoints& points) {
  if (history.length() == 0) return;
  kept_.push_front({history, {points.text.begin(), points.text.end()}, points});
  Entry& fork = kept_.front();
  fork.points.text = fork.text;
  const bool has_state = fork.history.cache().has_state();
  // A start of this one is of use only for snapshots or a reuse point that this one lacks.
  kept_.remove_if([&](const Entry& other) {
    const Size length = other.history.length();
    return &other != &fork && common_length(other.history.ids(), history.ids()) == length &&
           (!has_state || length == history.length()) &&
           common_length(other.text, fork.text) == std::ssize(other.text) &&
           points.has(std::ssize(other.text));
  });
  if (count() > most) kept_.pop_back();
}

Reuse KeptPrefixes::best_for(std::span<const TokenId> prompt) {
  Reuse reuse;
  auto best = kept_.end();
  for (auto one = kept_.begin(); one != kept_.end(); ++one) {
    if (reuse.consider(one->history, one->points, prompt)) best = one;
  }
  if (best != kept_.end()) kept_.splice(kept_.begin(), kept_, best);
  return reuse;
}

void KeptPrefixes::trim(const std::function<Size()>& cache_bytes, Size bytes, Size fewest) {
  const auto id_bytes = [](const Entry& one) {
    return static_cast<Size>(one.history.ids().size_bytes() + std::span(one.text).size_bytes());
  };
  for (const Entry& one : kept_) bytes -= id_bytes(one);
  while (cache_bytes() > bytes && count() > fewest) {
    bytes += id_bytes(kept_.back());
    kept_.pop_back();
  }
}

}  // namespace kogia
