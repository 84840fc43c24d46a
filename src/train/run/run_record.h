#pragma once

// What a run was started with: training-state/run.json.

#include <filesystem>
#include <string>
#include <vector>

#include "io/config/model_config.h"
#include "kogia/data.h"

namespace kogia {

struct RunRecord {
  static constexpr int newest_format = 2;

  int format = newest_format;  // a run keeps its own, which decides how its data is chosen

  // These decide the weights.
  std::string recipe;  // its canonical text
  std::string config;  // config.json; empty if the run trains an adapter
  std::uint64_t seed = 0;
  std::uint64_t data_fingerprint = 0;
  std::uint64_t valid_fingerprint = 0;
  std::string start_digest;   // of the weights that --init gave
  std::string frozen_digest;  // of the models that it goes on reading
  std::vector<std::string> rewards;
  bool has_own_reward = false;

  // These stand in for flags that a resume leaves out. Paths are absolute.
  std::string asked;  // the recipe's canonical text before --init completed it
  std::vector<std::string> overrides;
  std::vector<std::filesystem::path> data;
  std::vector<std::filesystem::path> valid;
  std::filesystem::path init;
  std::filesystem::path adapter;
  std::filesystem::path teacher;
  std::string init_name;  // as it was given
  Columns columns;
  double epochs = 0;  // that its steps were counted from
  bool bf16 = false;
  Size save_every = 0;  // 0 to save by the clock

  // Where it ran last. On a GPU, the last two decide the rounding.
  bool uses_gpu = false;
  bool is_exact = false;      // unless the recipe has a precision
  Size gpu_micro_tokens = 0;  // 0 until they are chosen
  Size gpu_memory = 0;        // as TrainOptions'; not stored

  // Engram's, which is made from the run's tokenizer and not stored.
  std::vector<TokenId> token_map;

  // All that decides the weights, as one text.
  [[nodiscard]] std::string identity() const;
};

ModelConfig model_config(const RunRecord& record);

std::string recipe_file_text(const RunRecord& record);
std::string record_text(const RunRecord& record);
RunRecord read_record(const std::filesystem::path& file);

}  // namespace kogia
