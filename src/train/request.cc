#include "train/request.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/files.h"
#include "comm/ranks.h"
#include "data/data_files.h"

namespace kogia {

namespace fs = std::filesystem;

namespace {

std::vector<fs::path> absolute(std::vector<fs::path> paths) {
  for (fs::path& path : paths) path = fs::absolute(path);
  return paths;
}

// A folder of data may hold the run's folder, whose metrics.jsonl is no text to learn.
std::vector<fs::path> text_files(std::span<const fs::path> paths, const RunFolder& folder,
                                 const TrainCallbacks& callbacks) {
  if (paths.empty()) return {};
  for (const fs::path& path : paths) {
    if (folder.owns(path)) fail("{} is a file that the run would replace: move it", path.string());
  }
  DataFiles data = list_data_files(paths);
  std::erase_if(data.files, [&](const fs::path& file) { return folder.owns(file); });
  std::erase_if(data.skipped, [&](const fs::path& file) { return folder.owns(file); });
  if (data.files.empty()) fail("{} holds no text files", paths.front().string());
  if (!data.skipped.empty()) {
    callbacks.notice(fmt::format("leaving out what is hidden or not text, such as {} ({} in all)",
                                 data.skipped.front().string(), data.skipped.size()));
  }
  return data.files;
}

// The first setting in which two canonical recipes differ.
std::string difference(std::string_view had, std::string_view given) {
  const auto at = std::ranges::mismatch(had, given).in1 - had.begin();
  const auto line = [&](std::string_view text) {
    const std::size_t start = text.substr(0, at).rfind('\n') + 1;
    return text.substr(start, text.find('\n', start) - start);
  };
  return fmt::format("its recipe has `{}`, not `{}`", line(had), line(given));
}

void check_same_run(const TrainOptions& options, const Request& request, const RunFolder& folder) {
  const RunRecord& record = request.record;
  if (const std::string given = canonical_text(request.recipe); given != record.recipe) {
    refuse_resume(folder, difference(record.recipe, given));
  }
  if (options.seed && *options.seed != record.seed) {
    refuse_resume(folder, fmt::format("its --seed is {}, not {}", record.seed, *options.seed));
  }
  if (!options.init.empty() &&
      (record.init.empty() || fs::weakly_canonical(fs::absolute(options.init) / "") !=
                                  fs::weakly_canonical(record.init / ""))) {
    refuse_resume(folder, record.init.empty() ? "it had no --init"
                                              : "its --init was " + record.init.string());
  }
}

void check_new_run(const TrainOptions& options, const RunFolder& folder) {
  if (options.recipe.empty() || options.data.empty()) {
    fail("{}a new run needs a recipe and --data",
         options.resume ? folder.path().string() + " holds no run to resume, and " : "");
  }
  if (!options.init.empty() && folder.owns(options.init / run_file::config)) {
    fail(
        "--init and --out are both {}, so the run would replace the model that it starts from: "
        "give another --out, or --resume to go on with a run",
        folder.path().string());
  }
  if (!options.init.empty()) folder.check_spares(options.init);
  check_may_write(options, folder);
  folder.check_replaces_only_a_run(options.tokenizer);
}

}  // namespace

Request read_request(const TrainOptions& options, const RunFolder& folder,
                     const TrainCallbacks& callbacks) {
  if (options.resume && options.overwrite) fail("give --resume or --overwrite, not both");
  if (options.save_every && *options.save_every < 1) fail("--save-every must be at least 1");
  Request request;
  RunRecord& record = request.record;
  request.resumes = options.resume && folder.has(run_file::record);
  if (request.resumes) {
    record = read_record(folder.path() / run_file::record);
  } else {
    check_new_run(options, folder);
  }

  std::vector<std::string> overrides = record.overrides;
  overrides.insert(overrides.end(), options.overrides.begin(), options.overrides.end());
  if (options.steps) overrides.push_back(fmt::format("training.steps={}", *options.steps));
  request.recipe = read_recipe(
      options.recipe.empty() ? (folder.path() / run_file::recipe).string() : options.recipe,
      overrides);
  if (request.resumes) {
    check_same_run(options, request, folder);
  } else {
    record.recipe = canonical_text(request.recipe);
    if (folder.owns(options.recipe) && read_file(options.recipe, 1'000'000) != record.recipe) {
      folder.check_spares(options.recipe);
    }
    record.overrides = overrides;
    record.seed = options.seed.value_or(0);
    if (!options.init.empty()) record.init = fs::absolute(options.init);
  }

  if (options.dtype) record.bf16 = options.dtype == TrainOptions::Dtype::bf16;
  record.save_every = options.save_every.value_or(record.save_every);
  if (!options.data.empty()) record.data = absolute(options.data);
  if (!options.valid.empty()) record.valid = absolute(options.valid);
  request.valid_files = text_files(record.valid, folder, callbacks);
  const std::vector<fs::path> found = text_files(record.data, folder, callbacks);
  request.data_files = without_validation(found, record.data, request.valid_files);
  if (request.data_files.size() < found.size()) {
    callbacks.notice("the validation text lies among the data, and is left out of it");
  }
  return request;
}

void agree_on_options(Ranks& ranks, const TrainOptions& options) {
  const auto words = [](const auto& list) {
    std::string text;
    for (const auto& word : list) text += std::string(word) + ' ';
    if (!text.empty()) text.pop_back();
    return text.empty() ? "none" : '`' + text + '`';
  };
  const auto word = [&](const std::string& text) { return words(std::array{text}); };
  const auto number = [](const auto& value) { return value ? std::to_string(*value) : "none"; };
  ranks.agree({{"the recipe", word(options.recipe)},
               {"--set", words(options.overrides)},
               {"--data", words(options.data)},
               {"--valid", words(options.valid)},
               {"--out", word(options.out)},
               {"--steps", number(options.steps)},
               {"--seed", number(options.seed)},
               {"--init", word(options.init)},
               {"--tokenizer", word(options.tokenizer)}});
}

void check_may_write(const TrainOptions& options, const RunFolder& folder) {
  if (options.overwrite || folder.is_unused()) return;
  if (folder.has(run_file::record)) {
    fail(
        "{} already holds a run: go on with --resume, replace it with --overwrite, or give "
        "another --out",
        folder.path().string());
  }
  fail("{} is not empty{}: give another --out, or --overwrite to write a new run there",
       folder.path().string(), options.resume ? " and holds no run to resume" : "");
}

void refuse_resume(const RunFolder& folder, std::string_view difference) {
  fail(
      "cannot resume the run in {}: {}; to train its model in another way, start a new run with "
      "--init",
      folder.path().string(), difference);
}

}  // namespace kogia
