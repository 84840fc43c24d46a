#pragma once

// Training from text, and fine-tuning. docs/training.md describes the run's folder and its
// metrics.jsonl, and docs/finetuning.md the methods.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kogia/cluster.h"
#include "kogia/data.h"
#include "kogia/error.h"
#include "kogia/precision.h"
#include "kogia/progress.h"

namespace kogia {

enum class Method : std::uint8_t { pretrain, sft, dpo, grpo, distill };

inline constexpr std::string_view plain_template_name = "plain";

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
  Columns columns;
  std::optional<double> epochs;  // in place of `steps`

  // "cpu", the default, or "cuda". A run may resume on the other.
  std::string device;
  std::int64_t gpu_memory = 0;  // most bytes to use of it; 0 for all that are free
  // On a GPU, `fast` is BF16 and `exact` float32. On the CPU it is that of products with frozen
  // weights.
  std::optional<Precision> precision;

  // For fine-tuning, which needs `init`. The first two stand for keys of the recipe.
  std::optional<Method> method;
  std::optional<std::int64_t> lora_rank;  // the run then writes an adapter instead of a model
  std::filesystem::path adapter;          // a LoRA adapter of `init` to go on training
  std::filesystem::path teacher;          // for Method::distill
  // A Jinja file or plain_template_name, in place of the model's.
  std::filesystem::path chat_template;
  // For Method::grpo: answer, exact, number, format or pattern=REGEX. With none, and no callback,
  // the first of these.
  std::vector<std::string> rewards;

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

struct SampleAnswer {
  std::string prompt, answer;
  std::optional<double> reward;
};

struct Validation {
  std::int64_t tokens = 0;  // scored
  // Nats a token, with attention as the saved model has it. For DPO its own loss, for GRPO minus
  // the reward, and for distillation the KL divergence from the teacher.
  double loss = 0;
  double perplexity = 0;  // this and the next are 0 for those three
  double bits_per_byte = 0;
  // For models with an indexer.
  std::optional<double> dense_loss;  // with attention on every entry
  std::optional<Recall> recall;
  // In fine-tuning.
  std::optional<double> accuracy;  // the share of DPO's pairs that are ranked as the data has them
  std::optional<double> reward;    // GRPO's mean, for greedy answers
  std::vector<SampleAnswer> answers;
};

// One line of metrics.jsonl.
struct TrainingStep {
  std::int64_t step = 0;  // from 1
  double loss = 0;        // the next token's cross-entropy alone, or the method's own loss
  double tokens_per_second = 0;
  std::int64_t tokens = 0;  // trained on so far
  double seconds = 0;       // spent so far in steps, without validation and saves
  double learning_rate = 0;
  double gradient_norm = 0;                // before clipping, and without the indexer's
  std::string stage;                       // "dense", "indexer_warm_up" or "sparse"
  std::optional<double> arithmetic_share;  // on a GPU: of its measured BF16 rate
  std::optional<double> drafter_loss;
  std::optional<double> balance_loss;
  std::optional<double> indexer_loss;
  // Its load over the mean, in the worst learned router but MTP's.
  std::optional<double> busiest_expert;
  std::optional<double> accuracy, reward;  // as Validation's, but of this step's samples
  std::optional<double> answer_tokens;     // their mean length
  std::optional<double> kl;                // GRPO's estimate, against the starting model

  // Only where the run validates.
  std::optional<Validation> initial_validation;  // on step 1: of the model before it
  std::optional<Validation> validation;
  // [layer][expert]: tokens since the last step that has this. Empty for a dense layer.
  std::vector<std::vector<std::int64_t>> expert_load;
  // For each layer: the root mean square of the residual that leaves it, and its gradient's norm.
  std::vector<double> residual_rms, residual_gradient;
};

struct TrainResult {
  std::int64_t step = 0;  // the last one done, which is saved
  std::int64_t steps = 0;
  std::int64_t parameters = 0;  // without drafters, as `summarize` counts them; or an adapter's
  std::int64_t active_parameters = 0;  // all but the experts that a token does not choose
  std::int64_t tokens = 0;
  double tokens_per_second = 0;                  // over all steps
  double loss = 0;                               // of the last step
  std::optional<Validation> validation;          // of a finished run that has validation data
  std::optional<Validation> initial_validation;  // before its first step
};

// An answer that GRPO has sampled.
struct RewardRequest {
  std::string prompt;  // as the model read it
  std::string answer;
  bool is_finished = false;  // otherwise it was cut off
  std::string_view row;      // of the data, as a JSON object; valid during the call
};

// Gives a number for each, which is added to the built-in rewards.
using RewardCallback = std::function<std::vector<double>(std::span<const RewardRequest>)>;

// All are called on the thread that called `train`. An exception from one reaches the caller and
// leaves the last save whole.
struct TrainCallbacks {
  ProgressCallback progress = ignore_progress;  // tokenizing and validation
  // After each step. Return false to save and stop.
  std::function<bool(const TrainingStep&, std::int64_t steps)> step =
      [](const TrainingStep& /*done*/, std::int64_t /*steps*/) { return true; };
  std::function<void(std::int64_t step)> saved = [](std::int64_t /*step*/) {};
  std::function<void(std::string_view)> notice = [](std::string_view /*message*/) {};
  // Where `init`, `teacher` and `tokenizer` are on this machine, if they may be names of another
  // kind.
  std::function<std::filesystem::path(const std::filesystem::path&, bool with_weights)> locate =
      [](const std::filesystem::path& name, bool /*with_weights*/) { return name; };
  RewardCallback reward{};  // a resumed run needs it again
};

// The run's numbers stopped being finite.
class Diverged : public Error {
 public:
  using Error::Error;
};

// Mistakes in the options are found before `out` is touched.
//
// All ranks of a cluster call this with the same options. Those other than 0 open only the files of
// frozen models, call no callback and return an empty result. After an exception on any rank, end
// the job: Cluster::fail.
TrainResult train(const TrainOptions& options, const TrainCallbacks& callbacks = {});

// The same, with Method::sft unless the options or the run that resumes have another.
TrainResult finetune(const TrainOptions& options, const TrainCallbacks& callbacks = {});

// The whole lines of a run's metrics.jsonl.
std::vector<TrainingStep> read_metrics(const std::filesystem::path& folder);

}  // namespace kogia
