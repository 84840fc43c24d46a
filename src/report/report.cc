#include "kogia/report.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/fs/output.h"
#include "base/timing.h"
#include "io/config/config_file.h"
#include "io/open_model.h"
#include "kogia/error.h"
#include "kogia/generate.h"
#include "kogia/summary.h"
#include "kogia/tokenizer.h"
#include "report/axis.h"
#include "report/training_charts.h"
#include "train/recipe/draft.h"
#include "train/recipe/keys.h"
#include "train/run/run_folder.h"
#include "train/run/run_record.h"

namespace kogia {
namespace {

namespace fs = std::filesystem;

std::string short_count(Size count) { return short_number(static_cast<double>(count)); }

std::string readable_time(double seconds) {
  if (seconds < 120) return fmt::format("{:.0f} s", seconds);
  if (seconds < 7200) return fmt::format("{:.1f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

void add_results(Page& page, std::span<const TrainingStep> steps, const Recipe& recipe) {
  if (steps.empty()) return;
  const TrainingStep& last = steps.back();
  std::vector<Page::Fact> facts = {
      {"Steps", last.step < recipe.training.steps
                    ? fmt::format("{} of {}", last.step, recipe.training.steps)
                    : std::to_string(last.step)},
      {"Tokens", short_count(last.tokens)},
      {"Time in steps", readable_time(last.seconds)},
      {"Tokens a second", short_number(static_cast<double>(last.tokens) / last.seconds)}};
  if (last.arithmetic_share) {
    std::vector<double> shares;
    for (const TrainingStep& step : steps) {
      if (step.arithmetic_share) shares.push_back(*step.arithmetic_share);
    }
    facts.push_back({"Of the GPU's arithmetic", fmt::format("{:.0f}%", 100 * median(shares))});
  }
  const auto validated = std::find_if(steps.rbegin(), steps.rend(),
                                      [](const auto& step) { return step.validation.has_value(); });
  if (validated != steps.rend()) {
    const Validation& validation = validated->validation.value();
    const std::string when =
        validated->step == last.step ? "" : fmt::format(" at step {}", validated->step);
    if (validation.perplexity > 0) {
      facts.push_back({"Perplexity" + when, fmt::format("{:.2f}", validation.perplexity)});
      facts.push_back({"Bits per byte" + when, fmt::format("{:.3f}", validation.bits_per_byte)});
    } else {
      facts.push_back({(validation.reward ? "Validation reward" : "Validation loss") + when,
                       fmt::format("{:.3f}", validation.reward.value_or(validation.loss))});
    }
  }
  page.facts(facts);
}

// The report may be shared, so it shows no folders.
std::string last_name(const fs::path& path) {
  return (path / "").parent_path().filename().string();
}

std::string names_of(std::span<const fs::path> paths) {
  constexpr std::size_t shown = 3;
  std::vector<std::string> names;
  for (const fs::path& path : paths.first(std::min(paths.size(), shown)))
    names.push_back(last_name(path));
  if (paths.size() > shown) names.push_back(fmt::format("and {} more", paths.size() - shown));
  return fmt::format("{}", fmt::join(names, ", "));
}

// A run whose training-state has been removed has no record.
void add_setup(Page& page, const Recipe& recipe, const std::optional<RunRecord>& record) {
  constexpr std::array methods = {"Pre-training", "SFT", "DPO", "GRPO", "On-policy distillation"};
  constexpr std::array optimizers = {"SGD", "AdamW", "Muon"};
  const FinetuneRecipe& finetune = recipe.finetune;
  TextTable rows = {{"method", methods.at(static_cast<std::size_t>(finetune.method))}};
  if (finetune.uses_lora()) rows[0][1] += fmt::format(", with LoRA of rank {}", finetune.lora.rank);
  if (record) {
    const bool is_hub_name =
        !record->init_name.empty() && record->init.parent_path().filename() == "snapshots";
    rows.push_back({"starting model", record->init.empty() ? "random weights"
                                      : is_hub_name        ? record->init_name
                                                           : last_name(record->init)});
    if (!record->teacher.empty()) rows.push_back({"teacher", last_name(record->teacher)});
    rows.push_back({"data", names_of(record->data)});
    if (!record->valid.empty()) rows.push_back({"validation data", names_of(record->valid)});
    std::vector<std::string> rewards = record->rewards;
    if (record->has_own_reward) rewards.emplace_back("a command or callback");
    if (finetune.method == Method::grpo)
      rows.push_back(
          {"rewards", rewards.empty() ? "answer" : fmt::format("{}", fmt::join(rewards, ", "))});
  }
  rows.push_back(
      {"optimizer", fmt::format("{}, at a learning rate of {:g}",
                                optimizers.at(static_cast<std::size_t>(recipe.optimizer.kind)),
                                recipe.optimizer.learning_rate)});
  rows.push_back({"batch", finetune.is_on()
                               ? fmt::format("{} rows", recipe.training.batch)
                               : fmt::format("{} sequences of {} tokens", recipe.training.batch,
                                             recipe.training.sequence_length)});
  rows.insert(rows.begin(), {"setting", "value"});
  page.heading("Setup");
  page.table(rows, "<<");
}

// The latest that validation has kept, each after what the starting model answered.
void add_answers(Page& page, std::span<const TrainingStep> steps) {
  if (steps.empty() || !steps[0].initial_validation) return;
  const std::vector<SampleAnswer>& before = steps[0].initial_validation->answers;
  const auto latest = std::find_if(steps.rbegin(), steps.rend(), [&](const TrainingStep& step) {
    return step.validation && step.validation->answers.size() == before.size();
  });
  if (!before.empty()) page.heading("Answers");
  const auto add = [&](const std::string& when, const SampleAnswer& sample) {
    page.paragraph(sample.reward ? fmt::format("{}, with a reward of {:g}:", when, *sample.reward)
                                 : when + ':');
    page.quotation(sample.answer);
  };
  for (std::size_t i = 0; i < before.size(); ++i) {
    page.paragraph(fmt::format("Validation prompt {}:", i + 1));
    page.quotation(before[i].prompt);
    add("Before training", before[i]);
    if (latest != steps.rend())
      add(fmt::format("After step {}", latest->step), latest->validation.value().answers[i]);
  }
}

void add_model(Page& page, const fs::path& path) {
  const ModelSummary model = summarize(path);
  page.heading("Model");
  page.facts({{"Family", model.family},
              {"Parameters", short_count(model.parameters)},
              {"Active for a token", short_count(model.active_parameters)},
              {"Width", std::to_string(model.width)},
              {"Vocabulary", std::to_string(model.vocabulary)},
              {"Residual streams", std::to_string(model.residual_streams)}});
  TextTable layers = {{"layer", "attention", "feed-forward"}};
  for (const auto& [attention, feed_forward] : model.layers) {
    layers.push_back({std::to_string(layers.size() - 1), attention, feed_forward});
  }
  page.table(layers, "><<");
}

void add_samples(Page& page, const fs::path& folder, int threads) {
  constexpr Size samples = 3;
  const Tokenizer tokenizer(folder);
  const Model model(folder, {.threads = threads, .precision = Precision::exact});
  // What comes before a document in training.
  std::vector<TokenId> start = tokenizer.encode_prompt("");
  if (start.empty()) start.push_back(tokenizer.end_of_text().value_or(0));

  GenerateOptions options = generation_defaults(folder, &tokenizer);
  options.sampling = {.temperature = 0.8, .top_p = 0.95, .seed = 0};
  options.max_tokens = 160;
  page.paragraph(fmt::format("From the start of a document, at temperature {} and top-p {}.",
                             options.sampling.temperature, options.sampling.top_p));
  for (Size seed = 1; seed <= samples; ++seed) {
    options.sampling.seed = seed;
    Sequence sequence(model);
    const Generation sample = generate(sequence, start, &tokenizer, options);
    page.quotation(sample.text + (sample.finish == Finish::end_of_text ? "" : " …"));
  }
}

// Without `threads`, the run is under way.
fs::path write_page(const fs::path& folder, std::optional<int> threads) {
  const std::vector<TrainingStep> steps = read_metrics(folder);
  std::optional<RunRecord> record;
  if (fs::exists(folder / run_file::record)) record = read_record(folder / run_file::record);
  const Recipe recipe = record ? draft_stored_recipe(record->recipe, {}).recipe
                               : draft_recipe((folder / run_file::recipe).string(), {}).recipe;
  // An adapter's folder has no config, and its model may be gone.
  const fs::path model = !recipe.finetune.uses_lora() ? folder / run_file::config
                         : record                     ? record->init
                                                      : "";
  const bool has_model = fs::exists(model);

  Page page("Training report: " + fs::canonical(folder).filename().string());
  if (!threads) page.reload_every(report_refresh_seconds);
  add_results(page, steps, recipe);
  add_training_charts(page, steps,
                      has_model ? open_model(model, Need::shapes).config : ModelConfig(),
                      recipe.finetune.method);
  add_answers(page, steps);
  if (threads && !recipe.finetune.is_on()) {
    page.heading("Samples");
    try {
      add_samples(page, folder, *threads);
    } catch (const Error& error) {  // the curves matter most when the model is broken
      page.paragraph(fmt::format("The model could not be sampled: {}", error.what()));
    }
  }
  add_setup(page, recipe, record);
  if (has_model) add_model(page, model);
  fs::path file = folder / run_file::report;
  replace_text(file, page.html());
  return file;
}

}  // namespace

fs::path write_report(const fs::path& folder, int threads) { return write_page(folder, threads); }

void write_interim_report(const fs::path& folder) { write_page(folder, std::nullopt); }

}  // namespace kogia
