#include "kogia/report.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/fs/output.h"
#include "io/config/config_file.h"
#include "kogia/error.h"
#include "kogia/generate.h"
#include "kogia/summary.h"
#include "kogia/tokenizer.h"
#include "report/axis.h"
#include "report/training_charts.h"
#include "train/run/run_folder.h"

namespace kogia {
namespace {

namespace fs = std::filesystem;

std::string short_count(Size count) { return short_number(static_cast<double>(count)); }

std::string readable_time(double seconds) {
  if (seconds < 120) return fmt::format("{:.0f} s", seconds);
  if (seconds < 7200) return fmt::format("{:.1f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

void add_results(Page& page, std::span<const TrainingStep> steps) {
  if (steps.empty()) return;
  const TrainingStep& last = steps.back();
  std::vector<Page::Fact> facts = {
      {"Steps", std::to_string(last.step)},
      {"Tokens", short_count(last.tokens)},
      {"Time in steps", readable_time(last.seconds)},
      {"Tokens a second", short_number(static_cast<double>(last.tokens) / last.seconds)}};
  const auto validated = std::find_if(steps.rbegin(), steps.rend(),
                                      [](const auto& step) { return step.validation.has_value(); });
  if (validated != steps.rend()) {
    const Validation& validation = validated->validation.value();
    const std::string when =
        validated->step == last.step ? "" : fmt::format(" at step {}", validated->step);
    facts.push_back({"Perplexity" + when, fmt::format("{:.2f}", validation.perplexity)});
    facts.push_back({"Bits per byte" + when, fmt::format("{:.3f}", validation.bits_per_byte)});
  }
  page.facts(facts);
}

void add_model(Page& page, const fs::path& folder) {
  const ModelSummary model = summarize(folder / run_file::config);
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

}  // namespace

fs::path write_report(const fs::path& folder, int threads) {
  const std::vector<TrainingStep> steps = read_metrics(folder);
  Page page("Training report: " + fs::canonical(folder).filename().string());
  add_results(page, steps);
  add_model(page, folder);
  add_training_charts(page, steps, read_config(folder / run_file::config));
  page.heading("Samples");
  try {
    add_samples(page, folder, threads);
  } catch (const Error& error) {  // the curves matter most when the model is broken
    page.paragraph(fmt::format("The model could not be sampled: {}", error.what()));
  }
  fs::path file = folder / run_file::report;
  replace_text(file, page.html());
  return file;
}

}  // namespace kogia
