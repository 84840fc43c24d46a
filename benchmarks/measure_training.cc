// A recipe's training steps on the GPU, on random tokens, with AdamW and with Muon, and the kernels
// of a step: measure_training RECIPE [SECTION.KEY=VALUE...]
// The last line is for tools/compare_gpu_training.py.

#include <fmt/format.h>

#include <random>

#include "base/fs/files.h"
#include "base/timing.h"
#include "launch_table.h"
#include "train/optimizers/schedule.h"
#include "train/replica.h"

namespace kogia {
namespace {

// Of a step in the last stage, in which an indexer learns too.
double seconds_a_step(Recipe recipe, OptimizerKind method, const std::string& config) {
  constexpr int repeats = 5;
  recipe.optimizer.kind = method;
  RunRecord record;
  record.recipe = canonical_text(recipe);
  record.config = config;
  record.uses_gpu = true;
  Replica replica(nullptr, record, optimizer_settings(recipe), nullptr, 0);
  const TrainingRecipe& training = recipe.training;
  const StepSettings settings = step_settings(recipe, replica.model().config(), training.steps);
  const Size tokens = training.batch * training.sequence_length;
  const GpuFit fit = replica.fit(settings.objective, {training.sequence_length, tokens}, 0);

  std::minstd_rand random;
  std::vector<TokenId> ids(tokens + 1);
  for (TokenId& id : ids) id = static_cast<TokenId>(random() % recipe.vocabulary);
  std::vector<Excerpt> batch;
  for (Size first = 0; first < tokens; first += training.sequence_length)
    batch.push_back(
        {std::span(ids).subspan(first, training.sequence_length + 1), training.sequence_length});
  const auto step = [&] { replica.step(batch, settings.objective, settings.update); };
  step();
  CudaTrainBackend& gpu = replica.gpu()->backend();
  std::vector<double> times(repeats);
  for (double& time : times) gpu.operations = 0, time = seconds_of(step);
  const double seconds = median(times);
  const std::string title =
      fmt::format("{} with {}", recipe.name, method == OptimizerKind::muon ? "Muon" : "AdamW");
  fmt::print(
      "{}: {:.0f} tokens/s, {:.0f}% of the GPU's arithmetic, in {} with micro-batches of {}\n",
      title, static_cast<double>(tokens) / seconds,
      100 * gpu.operations / seconds / replica.gpu()->peak(), readable_bytes(fit.bytes),
      fit.micro_tokens);
  print_launches(title, gpu.device().time_launches(step));
  return seconds;
}

void measure(const std::string& name, std::span<const std::string> settings) {
  const Recipe recipe = read_recipe(name, settings);
  const std::string config = config_json(recipe, recipe.vocabulary, -1, -1);
  const double adamw = seconds_a_step(recipe, OptimizerKind::adamw, config);
  const double muon = seconds_a_step(recipe, OptimizerKind::muon, config);
  fmt::print("Muon adds {:.0f}% to a step\n", 100 * (muon / adamw - 1));
  std::string line = config;
  std::erase(line, '\n');
  fmt::print(R"({{"batch": {}, "length": {}, "seconds": {}, "config": {}}})"
             "\n",
             recipe.training.batch, recipe.training.sequence_length, adamw, line);
}

}  // namespace
}  // namespace kogia

int main(int count, char** words) try {
  if (count < 2) throw kogia::Error("usage: measure_training RECIPE [SECTION.KEY=VALUE...]");
  kogia::measure(words[1], std::vector<std::string>(words + 2, words + count));
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
