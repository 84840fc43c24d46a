#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "kogia/model.h"
#include "kogia/plan.h"

namespace kogia {

struct BenchmarkOptions {
  std::int64_t depth = 0;  // tokens of random cache that prefill and decode each start from
  std::int64_t prefill = 512;
  std::int64_t decode = 64;
  int repeats = 3;
  // If set, also decodes in calls of this many tokens, as drafts are checked.
  std::int64_t batch = 0;
  bool profile = false;
  // Prefill needs the last layer's result only for the last token. This makes it for all.
  bool whole_last_layer = false;
  // If set, a .npy file of uint16 [tokens, layers, chosen], whose experts replace the routers'.
  std::filesystem::path routes{};
  std::function<void(const DeviceChoice&)> on_loaded{};
};

struct OpProfile {
  std::string name;
  std::string format;  // of its weights, if it has any
  double share_of_time = 0;
  // The time that its bytes or its operations take at the machine's limit, over the time it took.
  double share_of_bandwidth = 0;
  double share_of_arithmetic = 0;
  double barriers = 0;             // in one forward call
  std::int64_t fewest_pieces = 0;  // of a job with four million multiplications or more; 0 for none
};

struct PhaseProfile {
  std::vector<OpProfile> ops;  // the slowest first
  std::int64_t most_barriers_in_a_layer = 0;
};

// Medians over the repeats, each of which measures all parts in turn. A part with no tokens is 0.
struct BenchmarkResult {
  double prefill_tokens_per_second = 0;
  double decode_tokens_per_second = 0;
  double batch_cost = 0;  // the time of such a call, over that of one token's
  double bandwidth_bytes_per_second = 0;
  std::int64_t weight_bytes_per_token = 0;
  std::int64_t cache_bytes = 0;     // at the depth
  std::int64_t peak_rss_bytes = 0;  // without the bandwidth probe; of the largest rank
  std::vector<std::int64_t> rank_peak_rss_bytes;
  // That all ranks send together. The limits and the profiles are rank 0's alone.
  double prefill_traffic_bytes_per_token = 0;
  double decode_traffic_bytes_per_token = 0;
  int threads = 0;
  std::string instruction_set;
  int numa_nodes = 0;
  std::int64_t chunk = 0;
  bool streams_experts = false;  // they do not fit in memory, and are read from their files
  // On a GPU: its name and what it holds. The limits are then the GPU's: cuBLASLt's BF16
  // product for floats, and none for int8.
  std::string gpu;
  GpuPlan gpu_plan;
  // In decode, over all ranks: the share of routes whose expert was on the GPU. Rank 0 has copied
  // this many experts there for each token.
  double expert_hit_rate = 0;
  double expert_copies_per_token = 0;
  // Of a greedy decode step there, on rank 0: kernels run, waits for the GPU, and bytes copied.
  double launches_per_token = 0;
  double host_waits_per_token = 0;
  double bytes_to_gpu_per_token = 0;
  double bytes_from_gpu_per_token = 0;
  // Only with BenchmarkOptions::profile.
  double float_operations_per_second = 0;
  double int8_operations_per_second = 0;
  PhaseProfile prefill_profile;
  PhaseProfile decode_profile;
};

// `path` is a checkpoint folder, a GGUF file, or a config.json, which gets random weights in its
// formats. All ranks call it, and rank 0 gets the result.
BenchmarkResult benchmark(const std::filesystem::path& path, const ModelOptions& model,
                          const BenchmarkOptions& options,
                          const ProgressCallback& progress = ignore_progress);

}  // namespace kogia
