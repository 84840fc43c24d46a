#pragma once

#include <list>

#include "runtime/history.h"
#include "runtime/scheduling/reuse_points.h"

namespace kogia {

// The best of the sequences that a prompt could start from.
struct Reuse {
  // Returns whether `history` is the best so far. `points` are of a text that starts with its ids.
  bool consider(const History& history, const ReusePoints& points, std::span<const TokenId> prompt);

  const History* source = nullptr;
  Size reach = 0;   // tokens that it spares
  Size shared = 0;  // the most that any shares, whether or not it can go back there
};

// Forks of earlier requests, for later ones to start from. They share their pages.
class KeptPrefixes {
 public:
  static constexpr Size most = 64;

  [[nodiscard]] Size count() const { return std::ssize(kept_); }

  void keep(const History& history, const ReusePoints& points);
  // The source counts as used.
  Reuse best_for(std::span<const TokenId> prompt);
  // Drops those used longest ago, down to `fewest`, while the caches and their ids hold more.
  void trim(const std::function<Size()>& cache_bytes, Size bytes, Size fewest);

 private:
  struct Entry {
    History history;
    std::vector<TokenId> text;  // with the rest of a prompt that was not read to its end
    ReusePoints points;
  };

  std::list<Entry> kept_;  // the most recently used first
};

}  // namespace kogia
