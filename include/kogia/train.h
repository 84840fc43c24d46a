#pragma once

// Training from text. docs/training.md describes the run's folder and its metrics.jsonl.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kogia/cluster.h"
#include "kogia/error.h"
#include "kogia/progress.h"

namespace kogia {

// On resume, what is left empty comes from the run, and what is given must agree with it.
struct TrainOptions {
  enum class Dtype : std::uint8_t { f32, bf16 };

  std::string recipe;                  // a TOML file or a built-in name; `init` needs none
  std::vector<std::string> overrides;  // "section.key=value"
  std::vector<std::filesystem::path> data;
  std::vector<std::filesystem::path> valid;
  std::filesystem::path out;
  std::optional<std::int64_t> steps;  // none for the recipe's
  std::optional<std::uint64_t> seed;
  std::filesystem::path init;       // a checkpoint or GGUF model to start from, with its tokenizer
  std::filesystem::path tokenizer;  // a folder or a tokenizer.json; empty to train one

  // These never change the trained weights.
  std::optional<Dtype> dtype;              // of model.safetensors; f32 by default
  std::optional<std::int64_t> save_every;  // steps; none for every few minutes
  int threads = 0;                         // 0 for every physical core that the process may use
  bool resume = false;
  bool overwrite = false;

  // Its ranks share the work, which changes the weights by rounding.
  Cluster* cluster = nullptr;
};

// The share of attention's mass on the indexed entries that a quarter of them holds.
struct Recall {
  double best = 0;     // the best possible quarter
  double indexer = 0;  // the indexer's
  double recent = 0;   // the most recent
};

struct Validation {
  std::int64_t tokens = 0;  // scored
  double loss = 0;          // nats a token, with attention as the saved model has it
  double perplexity = 0;
  double bits_per_byte = 0;
  // For models with an indexer.
  std::optional<double> dense_loss;  // with attention on every entry
  std::optional<Recall> recall;
};

// One line of metrics.jsonl.
struct TrainingStep {
  std::int64_t step = 0;  // from 1
  double loss = 0;        // the next token's cross-entropy alone
  double tokens_per_second = 0;
  std::int64_t tokens = 0;  // trained on so far
  double seconds = 0;       // spent so far in steps, without validation and saves
  double learning_rate = 0;
  double gradient_norm = 0;  // before clipping, and without the indexer's
  std::string stage;         // "dense", "indexer_warm_up" or "sparse"
  std::optional<double> drafter_loss;
  std::optional<double> balance_loss;
  std::optional<double> indexer_loss;
  std::optional<double>
      busiest_expert;  // its load over the mean, in the worst learned router but MTP's

  // Only where the run validates.
  std::optional<Validation> initial_validation;  // on step 1: of the model before it
  std::optional<Validation> validation;
  // [layer][expert]: tokens since the last step that has this. Empty for a dense layer.
  std::vector<std::vector<std::int64_t>> expert_load;
};

struct TrainResult {
  std::int64_t step = 0;  // the last one done, which is saved
  std::int64_t steps = 0;
  std::int64_t parameters = 0;         // without drafters, as `summarize` counts them
  std::int64_t active_parameters = 0;  // all but the experts that a token does not choose
  std::int64_t tokens = 0;
  double tokens_per_second = 0;          // over all steps
  double loss = 0;                       // of the last step
  std::optional<Validation> validation;  // of a finished run that has validation data
};

// All are called on the thread that called `train`. An exception from one reaches the caller and
// leaves the last save whole.
struct TrainCallbacks {
  ProgressCallback progress = ignore_progress;  // tokenizing and validation
  // After each step. Return false to save and stop.
  std::function<bool(const TrainingStep&, std::int64_t steps)> step =
      [](const TrainingStep& /*done*/, std::int64_t /*steps*/) { return true; };
  std::function<void(std::int64_t step)> saved = [](std::int64_t /*step*/) {};
  std::function<void(std::string_view)> notice = [](std::string_view /*message*/) {};
  // Where `init` and `tokenizer` are on this machine, if they may be names of another kind.
  std::function<std::filesystem::path(const std::filesystem::path&, bool with_weights)> locate =
      [](const std::filesystem::path& name, bool /*with_weights*/) { return name; };
};

// The run's numbers stopped being finite.
class Diverged : public Error {
 public:
  using Error::Error;
};

// Mistakes in the options are found before `out` is touched.
//
// All ranks of a cluster call this with the same options. Those other than 0 open no file, call no
// callback and return an empty result. After an exception on any rank, end the job: Cluster::fail.
TrainResult train(const TrainOptions& options, const TrainCallbacks& callbacks = {});

// The whole lines of a run's metrics.jsonl.
std::vector<TrainingStep> read_metrics(const std::filesystem::path& folder);

}  // namespace kogia
