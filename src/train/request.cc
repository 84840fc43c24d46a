#include "train/request.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/fs/files.h"
#include "comm/ranks.h"
#include "eval/answers.h"
#include "io/adapter/peft_adapter.h"
#include "io/open_model.h"
#include "train/recipe/continuation.h"
#include "train/recipe/keys.h"
#include "train/run/first_format.h"
#include "train/unused_keys.h"

namespace kogia {

namespace fs = std::filesystem;

namespace {

std::vector<fs::path> absolute(std::vector<fs::path> paths) {
  for (fs::path& path : paths) path = fs::absolute(path);
  return paths;
}

// A folder of data may be the run's folder, whose metrics.jsonl is no text to learn.
DataListing listing_beside(const RunFolder& folder) {
  return {.ignores = [&](const fs::path& file) { return folder.owns(file); }};
}

// The override that a flag stands for. Fails if one of `overrides` says otherwise.
template <class Value>
std::string flag_setting(std::string_view flag, std::string_view key, const Value& value,
                         std::span<const std::string> overrides) {
  std::string setting = fmt::format("{}={}", key, value);
  const RecipeDraft set = draft_recipe({}, overrides);
  if (set.keys.contains(key) &&
      text_of_key(key, set.recipe) != text_of_key(key, draft_recipe({}, {&setting, 1}).recipe)) {
    fail("--set {} has no effect beside {}: give one of them", key, flag);
  }
  return setting;
}

// The overrides, with those that other options stand for.
std::vector<std::string> settings_of(const TrainOptions& options) {
  std::vector<std::string> settings = options.overrides;
  if (options.steps) settings.push_back(steps_setting(*options.steps, options.overrides));
  if (options.method && options.method != Method::pretrain) {
    settings.push_back(
        flag_setting("--method", "finetune.method", word_for(*options.method), options.overrides));
  }
  if (options.lora_rank)
    settings.push_back(flag_setting("--lora", "lora.rank", *options.lora_rank, options.overrides));
  return settings;
}

bool names_method(const TrainOptions& options) {
  return options.method.value_or(Method::pretrain) != Method::pretrain;
}

// What goes with one method only.
void check_method(const TrainOptions& options, const TrainCallbacks& callbacks,
                  const FinetuneRecipe& recipe) {
  if (recipe.is_on() && options.init.empty()) fail("fine-tuning needs a model to start from");
  if ((recipe.method == Method::distill) == options.teacher.empty())
    fail("--method distill and --teacher go together");
  if (recipe.method != Method::grpo && (!options.rewards.empty() || callbacks.reward))
    fail("rewards are for --method grpo");
  if (!recipe.is_on() && (!options.chat_template.empty() || !options.adapter.empty()))
    fail("a chat template and an adapter are for fine-tuning");
  for (const std::string& name : options.rewards) static_cast<void>(AnswerRule(name));
}

// An adapter that is trained on keeps its shape.
void take_adapters_shape(const TrainOptions& options, RunRecord& record) {
  if (options.lora_rank) fail("--adapter already has a rank: leave out --lora");
  for (const auto& [key, from] : draft_recipe(options.recipe, record.overrides).keys) {
    if (key.starts_with("lora.")) fail("{}: --adapter already says that: leave it out", from.place);
  }
  const PeftAdapter adapter(record.adapter, open_model(record.init).config);
  record.overrides.push_back(
      fmt::format("lora.rank={}", adapter.settings().value("r", nlohmann::ordered_json(8)).dump()));
  record.overrides.push_back(
      fmt::format("lora.alpha={}", adapter.settings().value("lora_alpha", 8.0)));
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

// The recipe of a run that resumes, which the options may repeat but not change.
Recipe recipe_to_resume(const TrainOptions& options, std::span<const std::string> overrides,
                        const RunRecord& record, const RunFolder& folder) {
  const std::string name =
      options.recipe.empty() ? (folder.path() / run_file::recipe).string() : options.recipe;
  const std::string given = canonical_text(draft_recipe(name, overrides).recipe);
  Recipe recipe = draft_stored_recipe(record.recipe, overrides).recipe;
  for (const std::string& text :
       {canonical_text(recipe), given == record.asked ? record.recipe : given}) {
    if (text != record.recipe) refuse_resume(folder, difference(record.recipe, text));
  }
  return recipe;
}

// Also gives the record its recipe, and with --init its config.
void settle_recipe(const TrainOptions& options, Request& request, const TrainCallbacks& callbacks) {
  RunRecord& record = request.record;
  RecipeDraft draft = draft_recipe(options.recipe, record.overrides);
  record.asked = canonical_text(draft.recipe);
  std::vector<std::string> notices;
  if (!record.init.empty()) {
    ContinuedRecipe continued =
        request.start ? continue_from(draft, request.start->config(),
                                      (request.start->folder() / run_file::config).string())
                      : adapt(draft, open_model(record.init).config);
    draft = std::move(continued.draft);
    record.config = std::move(continued.config);
    notices = std::move(continued.notices);
  }
  request.recipe = draft.checked();
  refuse_unused_settings(draft);
  for (const std::string& notice : notices) callbacks.notice(notice);
  request.sets_vocabulary = draft.source_of("model.vocabulary") == KeySource::setting;
  record.recipe = canonical_text(request.recipe);
  if (record.uses_gpu && draft.source_of("training.micro_tokens") >= KeySource::file)
    record.gpu_micro_tokens = request.recipe.training.micro_tokens;

  const bool has_steps = draft.source_of("training.steps") >= KeySource::file;
  if (options.epochs && draft.source_of("training.steps") == KeySource::setting)
    fail("give --epochs or --steps, not both");
  const FinetuneRecipe& finetune = request.recipe.finetune;
  const double usual_epochs = finetune.method == Method::sft ? 2 : 1;
  record.epochs = options.epochs.value_or(finetune.is_on() && !has_steps ? usual_epochs : 0);
}

void check_same_run(const TrainOptions& options, const TrainCallbacks& callbacks,
                    const RunRecord& record, bool finetunes, const RunFolder& folder) {
  if (options.seed && *options.seed != record.seed) {
    refuse_resume(folder, fmt::format("its --seed is {}, not {}", record.seed, *options.seed));
  }
  const auto check_path = [&](std::string_view flag, const fs::path& given, const fs::path& had) {
    if (given.empty() || (!had.empty() && fs::weakly_canonical(fs::absolute(given) / "") ==
                                              fs::weakly_canonical(had / ""))) {
      return;
    }
    refuse_resume(folder, had.empty() ? fmt::format("it had no {}", flag)
                                      : fmt::format("its {} was {}", flag, had.string()));
  };
  check_path(finetunes ? "MODEL" : "--init", options.init, record.init);
  check_path("--adapter", options.adapter, record.adapter);
  check_path("--teacher", options.teacher, record.teacher);
  if (options.epochs && *options.epochs != record.epochs)
    refuse_resume(folder, "it had other --epochs");
  if (!options.rewards.empty() && options.rewards != record.rewards)
    refuse_resume(folder, "it had other rewards");
  // A command is not stored, since resuming a stranger's run would then run it.
  if (record.has_own_reward && !callbacks.reward)
    fail("the run in {} needs its --reward-command again", folder.path().string());
  if (!record.has_own_reward && callbacks.reward)
    refuse_resume(folder, "it had no --reward-command");
}

void check_new_run(const TrainOptions& options, const RunFolder& folder) {
  if ((options.recipe.empty() && options.init.empty()) || options.data.empty()) {
    fail("{}a new run needs --data, and {}",
         options.resume ? folder.path().string() + " holds no run to resume, and " : "",
         names_method(options) ? "MODEL" : "a recipe or --init");
  }
  if (!options.init.empty() && folder.owns(options.init / run_file::config)) {
    fail(
        "{} and --out are both {}, so the run would replace the model that it starts from: "
        "give another --out, or --resume to go on with a run",
        names_method(options) ? "MODEL" : "--init", folder.path().string());
  }
  for (const fs::path* input :
       {&options.init, &options.adapter, &options.teacher, &options.chat_template}) {
    if (!input->empty()) folder.check_spares(*input);
  }
  check_may_write(options, folder);
  folder.check_replaces_only_a_run(options.tokenizer);
}

bool resumes(const TrainOptions& options, const RunFolder& folder) {
  return options.resume && folder.has(run_file::record);
}

}  // namespace

std::string steps_setting(Size steps, std::span<const std::string> overrides) {
  return flag_setting("--steps", "training.steps", steps, overrides);
}

TrainOptions with_finetuning_method(TrainOptions options) {
  std::error_code unreadable;
  if (options.method || (options.resume && fs::exists(options.out / run_file::record, unreadable)))
    return options;
  const FinetuneRecipe asked = draft_recipe(options.recipe, options.overrides).recipe.finetune;
  options.method = asked.is_on() ? asked.method : Method::sft;
  return options;
}

Size least_to_split(const TrainingRecipe& recipe) {
  return std::max<Size>(2 * recipe.batch * recipe.sequence_length, 5000);
}

TrainOptions locate_models(TrainOptions options, const RunFolder& folder,
                           const TrainCallbacks& callbacks) {
  if (options.resume && options.overwrite) fail("give --resume or --overwrite, not both");
  if (options.save_every && *options.save_every < 1) fail("--save-every must be at least 1");
  if (options.epochs && !(*options.epochs > 0 && *options.epochs <= 1e6))
    fail("--epochs must be above 0, and at most a million");
  if (!options.device.empty() && options.device != "cpu" && options.device != "cuda")
    fail("a run's device is 'cpu' or 'cuda', not '{:.40}'", options.device);
  if (options.gpu_memory < 0) fail("--gpu-memory cannot be negative");
  check_columns(options.columns);
  if (options.init.empty() && options.tokenizer.empty() && options.teacher.empty()) return options;
  if (!resumes(options, folder)) {
    check_new_run(options, folder);
    check_method(options, callbacks,
                 draft_recipe(options.recipe, settings_of(options)).recipe.finetune);
    DataListing listing = listing_beside(folder);
    if (!options.valid.empty()) list_data_files(options.valid, listing);
    listing.sets_splits_apart = true;
    list_data_files(options.data, listing);
  }
  if (!options.tokenizer.empty()) options.tokenizer = callbacks.locate(options.tokenizer, false);
  if (!options.init.empty()) options.init = callbacks.locate(options.init, true);
  if (!options.teacher.empty()) options.teacher = callbacks.locate(options.teacher, true);
  return options;
}

void Request::set_steps(Size steps, const TrainOptions& options) {
  record.overrides.push_back(steps_setting(steps, {}));
  record.asked = canonical_text(draft_recipe(options.recipe, record.overrides).recipe);
  recipe.training.steps = steps;
  record.recipe = canonical_text(recipe);
}

SplitRequest split_request(const Request& request, const RunFolder& folder,
                           const TrainCallbacks& callbacks) {
  const RunRecord& record = request.record;
  for (const auto* paths : {&record.data, &record.valid}) {
    for (const fs::path& path : *paths) {
      if (folder.owns(path))
        fail("{} is a file that the run would replace: move it", path.string());
    }
  }
  return {.data = record.data,
          .valid = record.valid,
          .listing = listing_beside(folder),
          .columns = record.columns,
          .least_bytes = least_to_split(request.recipe.training),
          .notice = callbacks.notice,
          .progress = callbacks.progress};
}

Request read_request(const TrainOptions& options, const std::string& init_name,
                     const RunFolder& folder, const TrainCallbacks& callbacks) {
  Request request;
  RunRecord& record = request.record;
  request.resumes = resumes(options, folder);
  if (request.resumes) {
    record = read_record(folder.path() / run_file::record);
  } else {
    check_new_run(options, folder);
  }

  std::vector<std::string> overrides = record.overrides;
  std::ranges::copy(settings_of(options), std::back_inserter(overrides));
  if (request.resumes) {
    request.recipe = recipe_to_resume(options, overrides, record, folder);
    check_same_run(options, callbacks, record, request.recipe.finetune.is_on(), folder);
  } else {
    record.overrides = overrides;
    record.seed = options.seed.value_or(0);
    if (!options.init.empty()) record.init = fs::absolute(options.init);
    if (!options.adapter.empty()) record.adapter = fs::absolute(options.adapter);
    if (!options.teacher.empty()) record.teacher = fs::absolute(options.teacher);
    record.init_name = init_name;
    record.rewards = options.rewards;
    record.has_own_reward = static_cast<bool>(callbacks.reward);
    check_method(options, callbacks, draft_recipe(options.recipe, overrides).recipe.finetune);
    if (!options.adapter.empty()) take_adapters_shape(options, record);
    request.recipe = draft_recipe(options.recipe, record.overrides).recipe;
  }
  const FinetuneRecipe& finetune = request.recipe.finetune;
  if (!options.device.empty()) record.uses_gpu = options.device == "cuda";
  if (options.gpu_memory > 0 && !record.uses_gpu) fail("--gpu-memory needs --device cuda");
  record.gpu_memory = options.gpu_memory;
  if (options.precision) record.is_exact = options.precision == Precision::exact;
  // Otherwise all is float32 anyway.
  if (options.precision == Precision::fast && !finetune.has_precision() && !record.uses_gpu)
    fail(
        "--precision fast is for frozen weights or a GPU, and this run has neither: give --lora or "
        "--device cuda");
  if (finetune.has_precision() &&
      options.precision.value_or(finetune.precision) != finetune.precision) {
    if (request.resumes) refuse_resume(folder, "it had another --precision");
    record.overrides.push_back(flag_setting("--precision", "finetune.precision",
                                            precision_name(*options.precision), options.overrides));
  }
  if (finetune.uses_lora() && options.dtype == TrainOptions::Dtype::bf16)
    fail("an adapter is saved in float32: leave out --dtype");
  if (!record.init.empty() && !finetune.uses_lora() &&
      !(request.resumes && folder.has(run_file::state))) {
    request.start.emplace(record.init, options.threads, callbacks);
  }
  if (!request.resumes) {
    settle_recipe(options, request, callbacks);
    if (folder.owns(options.recipe) &&
        read_file(options.recipe, 1'000'000) != recipe_file_text(record)) {
      folder.check_spares(options.recipe);
    }
  }

  if (options.dtype) record.bf16 = options.dtype == TrainOptions::Dtype::bf16;
  record.save_every = options.save_every.value_or(record.save_every);
  if (!options.data.empty()) record.data = absolute(options.data);
  if (!options.valid.empty()) record.valid = absolute(options.valid);
  if (!options.columns.empty()) record.columns = options.columns;
  if (finetune.is_on()) return request;
  const SplitRequest split = split_request(request, folder, callbacks);
  request.text = record.format == 1 ? first_format_data(split) : split_data(split);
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
               {"--device", word(options.device)},
               {"--lora", number(options.lora_rank)},
               {"--teacher", word(options.teacher)},
               {"--data", words(options.data)},
               {"--valid", words(options.valid)},
               {"--out", word(options.out)},
               {"--steps", number(options.steps)},
               {"--seed", number(options.seed)},
               {"--init or MODEL", word(options.init)},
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
      "cannot resume the run in {}: {}; to train it in another way, start a new run from it with "
      "{}",
      folder.path().string(), difference,
      folder.has(run_file::adapter_config) ? "`finetune --adapter`"
                                           : "`train --init` or `finetune`");
}

}  // namespace kogia
