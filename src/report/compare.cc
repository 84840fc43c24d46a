#include "kogia/compare.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/fs/files.h"
#include "base/fs/output.h"
#include "base/fs/staging.h"
#include "io/config/config_file.h"
#include "kogia/report.h"
#include "kogia/tokenizer.h"
#include "report/candidates.h"
#include "report/comparison_page.h"
#include "train/data/bpe_trainer.h"
#include "train/data/split.h"
#include "train/expert_load.h"
#include "train/run/run_folder.h"

namespace kogia {
namespace {

namespace fs = std::filesystem;

constexpr std::array comparison_folders = {"recipes", "runs", "tokenizer"};
constexpr const char* comparison_json_name = "comparison.json";
constexpr const char* comparison_markdown_name = "comparison.md";
constexpr const char* comparison_page_name = "comparison.html";

fs::path recipe_file(const fs::path& out, const Candidate& candidate) {
  return out / "recipes" / (candidate.file_name + ".toml");
}

void check_options(const CompareOptions& options) {
  if (options.recipes.empty()) fail("a comparison needs a recipe");
  if (options.seeds < 1) fail("a comparison needs at least one seed");
  if (options.data.empty() || options.valid.empty() || options.out.empty()) {
    fail("a comparison needs --data, --valid and --out");
  }

  const fs::path& out = options.out;
  if (fs::exists(out) && !fs::is_directory(out))
    fail("{} is a file: give --out a folder", out.string());
  check_writable(out, out);
  for (const char* name : {comparison_json_name, comparison_markdown_name, comparison_page_name}) {
    check_not_input(out / name, options.data);
    check_not_input(out / name, options.valid);
  }
  // One that was killed as it began may have left its folders, still empty.
  const auto is_unused = [](const fs::path& entry) {
    if (std::ranges::count(comparison_folders, entry.filename()) == 0) return false;
    remove_abandoned_stagings(entry);
    return fs::is_directory(entry) && fs::is_empty(entry);
  };
  if (std::ranges::all_of(contents_of(out), is_unused)) return;
  if (!std::ranges::all_of(comparison_folders,
                           [&](const char* name) { return fs::is_directory(out / name); })) {
    fail("{} is not empty and holds no comparison: choose another --out", out.string());
  }
  if (!options.resume) {
    fail("{} holds a comparison: add --resume to go on with it, or choose another --out",
         out.string());
  }
}

void check_unchanged(const fs::path& out, const Candidate& candidate) {
  const fs::path file = recipe_file(out, candidate);
  if (!fs::exists(file) || read_file(file, 1'000'000) == canonical_text(candidate.recipe)) return;
  fail(
      "{} now differs from {}, which its runs follow: resume with the same first recipe, --steps, "
      "--set and --match, or choose another --out",
      candidate.result.name, file.string());
}

// Writes the tokenizer and the matched recipes that `out` lacks, and returns the vocabulary's size.
Size prepare_folder(const CompareOptions& options, std::vector<Candidate>& candidates,
                    const ProgressCallback& progress) {
  const fs::path folder = options.out / "tokenizer";
  std::optional<TrainedTokenizer> fresh;
  if (!fs::exists(folder / run_file::tokenizer)) {
    const DataSplit text = split_data(
        {.data = options.data, .valid = options.valid, .listing = {}, .progress = progress});
    fresh = train_tokenizer(text.training, candidates.front().recipe.vocabulary, progress);
  }
  const Size vocabulary = fresh ? fresh->size : Tokenizer(folder).size();
  match_candidates(candidates, options.match, vocabulary);
  for (const Candidate& candidate : candidates) check_unchanged(options.out, candidate);

  for (const char* name : comparison_folders) fs::create_directories(options.out / name);
  if (fresh) {
    replace_text(folder / run_file::tokenizer_config, fresh->tokenizer_config_json);
    // Last, since it marks both as written.
    replace_text(folder / run_file::tokenizer, fresh->tokenizer_json);
  }
  for (const Candidate& candidate : candidates) {
    replace_text(recipe_file(options.out, candidate), canonical_text(candidate.recipe));
  }
  return vocabulary;
}

TrainOptions run_of(const CompareOptions& options, const Candidate& candidate, Size seed) {
  TrainOptions run;
  run.recipe = recipe_file(options.out, candidate).string();
  run.data = options.data;
  run.valid = options.valid;
  run.out = options.out / "runs" / candidate.file_name / fmt::format("seed-{}", seed);
  run.seed = seed;
  run.tokenizer = options.out / "tokenizer";
  run.threads = options.threads;
  run.device = options.device;
  run.gpu_memory = options.gpu_memory;
  run.precision = options.precision;
  run.resume = fs::exists(run.out);
  return run;
}

void record(RecipeResult& result, const fs::path& run, const TrainResult& trained) {
  result.runs.push_back(run);
  result.perplexity.values.push_back(trained.validation.value().perplexity);
  result.bits_per_byte.values.push_back(trained.validation.value().bits_per_byte);
  result.tokens_per_second.values.push_back(trained.tokens_per_second);
  const std::vector<TrainingStep> steps = read_metrics(run);
  const TrainingStep* last = last_with_loads(steps);
  if (last == nullptr) return;
  if (const auto busiest = busiest_expert(last->expert_load, read_config(run / run_file::config))) {
    result.busiest_expert.values.push_back(*busiest);
  }
}

}  // namespace

Comparison compare(const CompareOptions& options, const CompareCallbacks& callbacks) {
  check_options(options);
  std::vector<Candidate> candidates = read_candidates(options);
  // Recipes that the folder has are checked against it instead.
  if (!std::ranges::all_of(candidates, [&](const Candidate& candidate) {
        return fs::exists(recipe_file(options.out, candidate));
      })) {
    refuse_unused_overrides(candidates, options.match);
  }
  Comparison comparison;
  comparison.match = options.match;
  comparison.steps = candidates.front().recipe.training.steps;
  comparison.vocabulary = prepare_folder(options, candidates, callbacks.training.progress);
  for (const Candidate& candidate : candidates) comparison.recipes.push_back(candidate.result);

  // Seed by seed, so that a comparison cut short has something on every recipe.
  const Size count = std::ssize(candidates);
  const Size runs = options.seeds * count;
  for (Size index = 0; index < runs; ++index) {
    const Size seed = index / count + 1;
    RecipeResult& result = comparison.recipes[index % count];
    const TrainOptions run = run_of(options, candidates[index % count], seed);
    callbacks.starting(result.name, seed, index + 1, runs);
    try {
      const TrainResult trained = train(run, callbacks.training);
      if (trained.step < trained.steps) break;
      if (!fs::exists(run.out / run_file::report)) write_report(run.out, options.threads);
      record(result, run.out, trained);
      comparison.tokens = trained.tokens;
    } catch (const Diverged& error) {
      callbacks.training.notice(error.what());
      result.diverged_seeds.push_back(seed);
    } catch (const Error& error) {
      fail("{}, seed {}: {}", result.name, seed, error.what());
    }
    if (comparison.tokens == 0 && index + 1 < runs) continue;  // nothing to chart yet
    if (comparison.tokens == 0) fail("every run diverged: lower optimizer.learning_rate");
    comparison.finished = index + 1 == runs;
    replace_text(options.out / comparison_json_name, comparison.json() + '\n');
    replace_text(options.out / comparison_markdown_name, comparison_markdown(comparison));
    replace_text(options.out / comparison_page_name, comparison_page(comparison).html());
  }
  return comparison;
}

}  // namespace kogia
