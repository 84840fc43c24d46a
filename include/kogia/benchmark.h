#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "kogia/model.h"

namespace kogia {

struct BenchmarkOptions {
  std::int64_t depth = 0;  // tokens in the cache when prefill starts, and when decode starts
  std::int64_t prefill = 512;
  std::int64_t decode = 64;
  int repeats = 3;
  std::int64_t batch = 1;  // tokens in each call of the decode, as when drafts are checked
  bool profile = false;
};

// Medians over the repeats, each of which measures all three in turn. A part with no tokens is 0.
struct BenchmarkResult {
  double prefill_tokens_per_second = 0;
  double decode_tokens_per_second = 0;
  double bandwidth_bytes_per_second = 0;
  std::int64_t weight_bytes_per_token = 0;
  std::int64_t peak_rss_bytes = 0;  // without the bandwidth probe
  int threads = 0;
  std::string instruction_set;
};

// `path` is a checkpoint folder, or a config.json, which gets random weights in its formats.
BenchmarkResult benchmark(const std::filesystem::path& path, const ModelOptions& model,
                          const BenchmarkOptions& options,
                          const ProgressCallback& progress = ignore_progress);

}  // namespace kogia
