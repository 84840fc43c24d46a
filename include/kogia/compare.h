#pragma once

// Trains several recipes on equal terms. docs/training.md describes the terms and results.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kogia/train.h"

namespace kogia {

// Which count the feed-forward widths are adjusted to keep equal to the first recipe's.
enum class Match : std::uint8_t { total, active, none };

struct CompareOptions {
  std::vector<std::string> recipes;    // each "NAME_OR_FILE[,section.key=value]..."
  std::vector<std::string> overrides;  // for every recipe, before its own
  std::vector<std::filesystem::path> data;
  std::vector<std::filesystem::path> valid;
  std::filesystem::path out;
  std::int64_t seeds = 3;             // 1 to this
  std::optional<std::int64_t> steps;  // none for the first recipe's
  Match match = Match::total;
  int threads = 0;  // 0 for every physical core that the process may use
  // These three are as TrainOptions'.
  std::string device;
  std::int64_t gpu_memory = 0;
  std::optional<Precision> precision;
  bool resume = false;
};

// Over seeds.
struct Spread {
  std::vector<double> values;

  [[nodiscard]] double mean() const;
  [[nodiscard]] std::optional<double> deviation() const;  // a sample's; none for one value
};

struct RecipeResult {
  std::string name;  // as it was given
  std::int64_t parameters = 0;
  std::int64_t active_parameters = 0;
  std::int64_t feed_forward_width = 0;  // with experts, theirs
  // In float16: the cache that grows with a sequence, and the part of fixed size.
  double cache_bytes_per_token = 0;
  std::int64_t fixed_cache_bytes = 0;

  std::vector<std::filesystem::path> runs;   // the finished ones, by seed
  std::vector<std::int64_t> diverged_seeds;  // these have no figures
  Spread perplexity;
  Spread bits_per_byte;
  Spread tokens_per_second;
  // Its load over the mean, in the worst learned router, between the last two validations. Empty
  // without such routers.
  Spread busiest_expert;
};

struct Comparison {
  Match match = Match::total;
  std::int64_t steps = 0;
  std::int64_t tokens = 0;  // that each run trains on
  std::int64_t vocabulary = 0;
  std::vector<RecipeResult> recipes;
  bool finished = false;

  // Headings, and a row for each recipe with a finished or diverged run.
  [[nodiscard]] std::vector<std::vector<std::string>> table() const;
  // A sentence or two on what was kept equal.
  [[nodiscard]] std::string terms() const;
  [[nodiscard]] std::string json() const;
};

struct CompareCallbacks {
  // If `step` stops a run, the comparison stops too, and can be resumed.
  TrainCallbacks training;
  // Before each run. `number` is from 1.
  std::function<void(std::string_view recipe, std::int64_t seed, std::int64_t number,
                     std::int64_t runs)>
      starting = [](auto... /*run*/) {};
};

// Checks every recipe before it touches `out`. After each run, writes what is known so far to
// comparison.json, comparison.md and comparison.html there.
Comparison compare(const CompareOptions& options, const CompareCallbacks& callbacks = {});

}  // namespace kogia
