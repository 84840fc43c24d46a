#pragma once

// Rewrites a model as a GGUF file or a safetensors folder, in memory that does not grow with it.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "kogia/progress.h"

namespace kogia {

enum class Quantization : std::uint8_t { q8_0, q6_k, q4_k, mxfp4, q4_k_m, q5_k_m };

struct ConvertOptions {
  // The routed experts' type, or without experts the feed-forward layers'. Other matrices get a
  // wider one. The last two are llama.cpp's mixes. Without it every weight keeps its value.
  std::optional<Quantization> quantize;
  int threads = 0;                           // 0 for every physical core that the process may use
  std::int64_t shard_bytes = 5'000'000'000;  // of a safetensors file, unless one tensor is larger
  std::filesystem::path adapter{};  // a LoRA adapter to merge, with its chat template if it has one
};

struct Conversion {
  // The tensors of one kind that got one type.
  struct Group {
    std::string name;  // "routed experts", "attention", ...
    std::string type;  // "Q4_K", "BF16", ...
    std::int64_t tensors = 0;
    std::int64_t bytes = 0;
    double error = 0;  // √(Σ (new − old)² / Σ old²)
  };

  std::vector<Group> groups;
  std::int64_t bytes = 0;          // of all that was written
  std::vector<std::string> notes;  // what was left out, or did not get its type
};

// `model` is a checkpoint folder or a GGUF file. `out` becomes a GGUF file if it ends in `.gguf`,
// and otherwise a folder. It must be new or an empty folder, and after an exception is as it was.
// A DSpark drafter goes beside a GGUF file, with `dspark-` before its name.
Conversion convert(const std::filesystem::path& model, const std::filesystem::path& out,
                   const ConvertOptions& options = {},
                   const ProgressCallback& progress = ignore_progress);

// The checks of `convert` that need no model, so that a mistake need not wait for a download.
void check_conversion(const std::filesystem::path& out, const ConvertOptions& options);
// For a `ModelCheck`: given a config.json, it refuses a model that `out`'s format cannot describe.
void check_convertible(const std::filesystem::path& model, const std::filesystem::path& out);

}  // namespace kogia
