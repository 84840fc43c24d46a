#pragma once

// What each command is given, and its entry point. A command prints its result or throws.

#include <optional>
#include <string>
#include <vector>

#include "base/integers.h"
#include "cli/terminal.h"
#include "kogia/benchmark.h"
#include "kogia/compare.h"
#include "kogia/convert.h"
#include "kogia/evaluate.h"
#include "kogia/model.h"
#include "kogia/scheduler.h"
#include "kogia/train.h"

namespace kogia::cli {

// At most one is set. None stands for standard input.
struct InputArguments {
  std::optional<std::string> prompt;
  std::optional<std::string> text_file;
  std::optional<std::string> ids_file;
};

struct ModelArguments {
  std::string model;  // a path or a hub name
  bool json = false;
};

// For the commands that run a model on an input.
struct RunArguments : ModelArguments {
  InputArguments input;
  ModelOptions engine{.notice = say};
};

// What is not set comes from the checkpoint.
struct SamplingArguments : RunArguments {
  std::optional<Size> max_tokens;
  std::optional<double> temperature;
  std::optional<Size> top_k;
  std::optional<double> top_p;
  std::optional<double> min_p;
  std::optional<double> repetition_penalty;
  std::optional<Size> repetition_window;
  std::optional<std::uint64_t> seed;
  std::vector<std::string> stop_strings;
};

struct GenerateArguments : SamplingArguments {
  bool ignore_eos = false;
};

struct ChatArguments : SamplingArguments {
  std::optional<std::filesystem::path> conversation;
  bool commands = false;  // also in input that is not typed
  // Each replaces that of the conversation.
  std::optional<std::string> system;
  std::optional<std::string> think;
  std::filesystem::path chat_template;
};

struct ServeArguments : SamplingArguments {
  std::string host = "127.0.0.1";
  int port = 8080;
  std::optional<std::string> api_key;
  std::vector<std::string> ignored_fields;
  std::vector<std::string> allowed_origins;
  std::optional<std::string> think;
  std::optional<Size> context;
  std::filesystem::path chat_template;
  SchedulerOptions scheduler;
};

struct ScoreArguments : RunArguments {
  std::optional<std::string> against;  // the reference: a path or a hub name
  Precision against_precision = Precision::exact;
};

struct EvalArguments : RunArguments {
  EvaluateOptions options;
};

struct ConvertArguments : ModelArguments {
  std::string out;
  ConvertOptions options;
};

struct TokenizeArguments : ModelArguments {
  InputArguments input;
};

struct EmbedArguments : RunArguments {
  Size layer = 0;
};

struct InspectArguments : RunArguments {
  std::optional<std::filesystem::path> html;
  // Empty for the page's own choice.
  static constexpr Size open_end = -1;
  std::vector<Interval> layers;
  std::vector<Interval> positions;
};

struct BenchArguments : ModelArguments {
  ModelOptions engine;
  BenchmarkOptions work;
};

struct PlanArguments {
  std::vector<std::string> models;
  std::optional<Size> context;
  Precision precision = Precision::fast;
  int threads = 0;
  Size gpu_memory = 0;
  // In GB/s and TFLOP/s, where they are not GpuLimits' own.
  std::optional<double> gpu_bandwidth, gpu_link, gpu_tflops;
  std::optional<int> ranks;
  Parallel parallel = Parallel::pipeline;
  std::optional<std::string> html;
  bool json = false;
};

struct CacheArguments {
  bool clear = false;  // otherwise list
  std::filesystem::path folder;
  bool json = false;
};

struct TrainArguments {
  TrainOptions options;  // its models may be hub names
  std::optional<std::string> reward_command;
  bool json = false;
};

struct CompareArguments {
  CompareOptions options;
  bool json = false;
};

void run_generate(const GenerateArguments& arguments);
void run_chat(const ChatArguments& arguments);
void run_serve(const ServeArguments& arguments);
void run_score(const ScoreArguments& arguments);
void run_eval(const EvalArguments& arguments);
void run_convert(const ConvertArguments& arguments);
void run_tokenize(const TokenizeArguments& arguments);
void run_embed(const EmbedArguments& arguments);
void run_inspect(const InspectArguments& arguments);
void run_bench(const BenchArguments& arguments);
void run_plan(const PlanArguments& arguments);
void run_cache(const CacheArguments& arguments);
void run_pull(const ModelArguments& arguments);
void run_train(const TrainArguments& arguments);
void run_finetune(const TrainArguments& arguments);
void run_compare(const CompareArguments& arguments);

// For ranks other than 0.
void run_model_worker(const RunArguments& arguments);
void run_bench_worker(const BenchArguments& arguments);
void run_train_worker(const TrainArguments& arguments);

}  // namespace kogia::cli
