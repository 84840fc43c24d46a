#pragma once

#include <algorithm>
#include <bit>

#include "backend/cuda/cuda_backend.h"

namespace kogia::cuda {

// The sizes of the indexer's scratch. They are rounded up far, so that launches stay the same for
// many tokens.
struct IndexSizes {
  IndexSizes(const Rules& rules, Size most_keys, Size wanted)
      : step(std::max(rules.slice_keys, 4 * wanted)),
        top_k(wanted),
        keys(round_up(rounded(most_keys), 4)),
        runs(std::max(rules.slice_keys / 4, 4 * top_k)),
        run_keys(std::max(power_of_two(divide_up(keys, runs)), Size{1} << least_run_shift)),
        candidates(keys > step ? top_k * run_keys : 0) {}

  static Size power_of_two(Size least) {
    return static_cast<Size>(std::bit_ceil<std::uint64_t>(least));
  }
  [[nodiscard]] Size rounded(Size count) const {
    return std::min(power_of_two(count), round_up(count, step));
  }
  [[nodiscard]] Size token_words() const { return keys + runs + candidates; }
  [[nodiscard]] IndexScores new_scores(CudaBackend& gpu, Size tokens) const {
    const auto words = [&](Size cols) {
      return View<std::uint32_t>{gpu.array<std::uint32_t>(tokens * cols), tokens, cols, cols};
    };
    return {words(keys), words(runs), as_int(top_k)};
  }

  Size step;  // also the most keys that one block chooses among
  Size top_k;
  // For each token, at most.
  Size keys;
  Size runs;
  Size run_keys;
  Size candidates;  // none, if one block does
};

}  // namespace kogia::cuda
