#include "kogia/train.h"

#include <chrono>
#include <cmath>

#include "base/fail.h"
#include "base/fs/files.h"
#include "comm/ranks.h"
#include "io/config/config_file.h"
#include "text/tokenizer/token_map.h"
#include "train/objectives/training_method.h"
#include "train/recipe/lora_parameters.h"
#include "train/run/chat_choice.h"
#include "train/run/metrics.h"
#include "train/validation.h"

namespace kogia {

namespace fs = std::filesystem;

namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::minutes between_saves(3);

bool has_hash_router(const ModelConfig& config) {
  return std::ranges::any_of(config.layers, [](const LayerConfig& layer) {
    return layer.feed_forward == FeedForwardKind::hashed_experts;
  });
}

std::string describe(const fs::filesystem_error& error) {
  return fmt::format("cannot use {}: {}", error.path1().string(), error.code().message());
}

class Run {
 public:
  // Reads and checks all inputs, and writes nothing.
  Run(const TrainOptions& options, const TrainCallbacks& callbacks)
      : callbacks_(callbacks),
        folder_(options.out),
        options_(locate_models(options, folder_, callbacks)),
        request_(read_request(options_, options.init.string(), folder_, callbacks)),
        files_(make_files()),
        trainer_(make_trainer()),
        method_(read_data()) {
    if (!request_.resumes) complete_files();
    if (first_weights_ && !request_.resumes) first_weights_->check_all_used();
    first_weights_.reset();
    request_.start.reset();
    identify();
    if (has_state()) restore();
    if (record().uses_gpu && counters().step < steps()) fit_gpu();
  }

  TrainResult run() {
    if (counters().step == steps()) {
      callbacks_.notice(fmt::format("the run in {} has already finished its {} steps",
                                    folder_.path().string(), steps()));
      if (options_.dtype || !folder_.has(weights_file())) save_model();
      return result();
    }
    // Weights that give no finite loss are a mistake in the input, too.
    if (counters().step == 0 && !record().init.empty())
      trainer_.check_finite(method_->next_excerpts());
    if (!request_.resumes) explain_start();
    open_folder();
    for (bool goes_on = true; goes_on && counters().step < steps();) {
      const TrainingStep done = guarded([&] { return take_step(); });
      goes_on = callbacks_.step(done, steps());
      if (goes_on && done.step < steps() && !is_time_to_save()) continue;
      guarded([&] { save(); });
      callbacks_.saved(done.step);
    }
    return result();
  }

 private:
  RunRecord& record() { return request_.record; }
  TrainCounters& counters() { return trainer_.counters(); }
  [[nodiscard]] Size steps() const { return request_.recipe.training.steps; }
  [[nodiscard]] bool has_state() const { return request_.resumes && folder_.has(run_file::state); }

  [[nodiscard]] bool uses_lora() const { return request_.recipe.finetune.uses_lora(); }
  [[nodiscard]] std::string_view weights_file() const {
    return uses_lora() ? run_file::adapter : run_file::model;
  }

  ModelFiles make_files() {
    ModelFiles files = request_.resumes ? find_model_files(options_, request_, folder_)
                                        : make_model_files(options_, request_, callbacks_);
    if (request_.recipe.finetune.is_on())
      settle_chat_format(options_, request_, folder_, callbacks_, files);
    return files;
  }

  std::unique_ptr<TrainingMethod> read_data() {
    const Size vocabulary = trainer_.model().config().vocabulary;
    if (files_.tokenizer.size() > vocabulary) {
      fail("the tokenizer has {} tokens, more than the model's vocabulary of {}",
           files_.tokenizer.size(), vocabulary);
    }
    constexpr std::array makers = {make_pretraining, make_sft, make_dpo, make_grpo,
                                   make_distillation};
    return makers.at(static_cast<std::size_t>(request_.recipe.finetune.method))(
        {request_, files_, folder_, callbacks_, trainer_});
  }

  // With what only the data and the model could tell.
  void complete_files() {
    if (record().epochs > 0) {
      const double steps = std::ceil(record().epochs * method_->steps_in_epoch() - 1e-9);
      request_.set_steps(static_cast<Size>(std::clamp(steps, 1.0, 1e9)), options_);
      files_.texts[std::string(run_file::recipe)] = recipe_file_text(record());
    }
    if (const auto* lora = dynamic_cast<const LoraParameters*>(&trainer_.replica().parameters()))
      files_.texts.emplace(run_file::adapter_config, lora->settings_text(record().init_name));
  }

  Trainer make_trainer() {
    if (!uses_lora()) prepare_weights();
    return {ranks_of(options_.cluster),
            request_.recipe,
            record(),
            first_weights_ ? &*first_weights_ : nullptr,
            options_.threads,
            callbacks_.progress};
  }

  void prepare_weights() {
    if (!request_.resumes) record().config = files_.texts.find(run_file::config)->second;
    ModelConfig config = model_config(record());
    fill_token_map(config, files_.tokenizer);
    record().token_map = config.engram.token_map;
    if (request_.start) {
      // The run's own config no longer says how these are quantized.
      config.storage = read_config(request_.start->folder() / run_file::config).storage;
      first_weights_.emplace(request_.start->folder(), config);
    }
    // The state holds all weights but hash routers' tables, which never change.
    if (!record().init.empty() && has_state() && has_hash_router(config)) {
      first_weights_.emplace(folder_.path(), config);
    }
  }

  // Notes what a new run reads, or checks that a resumed one reads the same.
  void identify() {
    const auto settle = [&](auto& recorded, const auto& found, std::string_view difference) {
      if (request_.resumes && recorded != found) refuse_resume(folder_, difference);
      recorded = found;
    };
    const auto [of_training, of_validation] = method_->fingerprints();
    settle(record().frozen_digest, trainer_.replica().frozen().fingerprint(),
           "the model that it started from, or its teacher, has changed");
    settle(record().data_fingerprint, of_training,
           "it was trained on other tokens than --data, --valid and its tokenizer now give");
    settle(record().valid_fingerprint, of_validation,
           "it was validated on other data than --valid now gives");
    if (!record().init.empty() && !has_state()) {
      settle(record().start_digest, state_digest("", trainer_.training_ranks().weights()),
             "the weights that it started from have changed");
    }
  }

  void restore() {
    read_state(folder_.path() / run_file::state, record().identity(), trainer_.state());
    saved_step_ = counters().step;
    const std::string_view before = counters().numerics.data();
    if (const std::string_view now = trainer_.replica().numerics();
        now != before && saved_step_ < steps()) {
      callbacks_.notice(fmt::format(
          "the run used the kernels for {} and now uses those for {}, so its weights will "
          "differ by rounding from those of an unbroken run",
          before, now));
    }
  }

  void fit_gpu() {
    const Size wanted = record().gpu_micro_tokens;
    const StepSize size = method_->largest_step();
    const GpuFit fit = trainer_.fit(size, wanted);
    const Size layers = std::ssize(trainer_.model().config().layers);
    callbacks_.notice(fmt::format(
        "training on {} in {} of its memory, with micro-batches of {} tokens{}",
        trainer_.replica().gpu()->backend().device().facts().name, readable_bytes(fit.bytes),
        fit.micro_tokens,
        fit.recomputed_layers > 0
            ? fmt::format(" and {} of {} layers recomputed", fit.recomputed_layers, layers)
            : ""));
    if (saved_step_ > 0 && fit.micro_tokens < wanted) {
      callbacks_.notice(
          fmt::format("the run's micro-batches had {} tokens, so its weights will differ by "
                      "rounding from those of an unbroken run",
                      wanted));
    }
    record().gpu_micro_tokens = fit.micro_tokens;
  }

  // What a recipe says, but this run will not do as one might expect.
  void explain_start() {
    if (has_indexer(trainer_.model().config()) && !uses_lora() &&
        request_.recipe.training.indexer_dense >= 1) {
      callbacks_.notice(
          "indexer.dense is 1, so the indexer learns nothing, yet the saved model uses it");
    }
  }

  void open_folder() {
    if (!request_.resumes) check_may_write(options_, folder_);
    folder_.claim();
    if (!request_.resumes) {
      // Another run may have come and gone while this one read its data.
      if (folder_.has(run_file::record)) check_may_write(options_, folder_);
      folder_.clear(files_.texts);
    }
    for (const auto& [name, text] : files_.texts) folder_.publish_text(name, text);
    folder_.publish_text(run_file::record, record_text(record()));
    folder_.restore_permissions();
    if (metrics_.emplace(folder_.path(), counters().metrics_bytes).bytes() <
        counters().metrics_bytes) {
      callbacks_.notice("metrics.jsonl has lost some of its lines, which stay missing");
    }
    if (options_.resume) callbacks_.notice(fmt::format("resuming after step {}", counters().step));
    last_save_ = Clock::now();
  }

  TrainingStep take_step() {
    using enum TrainingMethod::Moment;
    const Size step = counters().step + 1;
    const bool validates = step == steps() || step % method_->validation_interval(steps()) == 0;
    const auto initial = step == 1 ? method_->validate(first) : std::nullopt;
    TrainingStep done =
        trainer_.step(step == 1 || validates, [&](TrainingStep& own) { method_->take_step(own); });
    done.initial_validation = initial;
    if (validates) {
      done.validation = method_->validate(step == steps() ? last : between);
      if (done.validation && !std::isfinite(done.validation->perplexity + done.validation->loss)) {
        throw Diverged(
            fmt::format("the validation perplexity is not finite at step {}: lower "
                        "optimizer.learning_rate",
                        done.step));
      }
      done.expert_load = trainer_.take_expert_load();
    }
    metrics_->append(done);
    return done;
  }

  bool is_time_to_save() {
    if (record().save_every > 0) return counters().step % record().save_every == 0;
    return Clock::now() - last_save_ >= between_saves;
  }

  void save_model() {
    folder_.publish(weights_file(), [&](const fs::path& file) {
      trainer_.training_ranks().write_model(file.parent_path(),
                                            record().bf16 ? Format::bf16 : Format::f32);
    });
  }

  // The state goes last and is complete in itself, so its renaming is the one moment of saving.
  void save() {
    trainer_.check_finite(method_->next_excerpts());
    metrics_->sync();
    counters().metrics_bytes = metrics_->bytes();
    auto& name = counters().numerics = {};
    trainer_.replica().numerics().copy(name.data(), name.size() - 1);
    save_model();
    folder_.publish(run_file::state, [&](const fs::path& file) {
      write_state(file, record().identity(), trainer_.state());
    });
    saved_step_ = counters().step;
    last_save_ = Clock::now();
  }

  // Adds to a failure what is left of the run.
  template <class Work>
  std::invoke_result_t<Work> guarded(const Work& work) {
    const auto with_remains = [&](std::string_view cause) {
      if (saved_step_ == 0) return fmt::format("{}; no step has been saved", cause);
      return fmt::format("{}; {} keeps the run as it was after step {}", cause,
                         folder_.path().string(), saved_step_);
    };
    try {
      return work();
    } catch (const fs::filesystem_error& error) {
      throw Error(with_remains(describe(error)));
    } catch (const Diverged& error) {
      throw Diverged(with_remains(error.what()));
    } catch (const Error& error) {
      throw Error(with_remains(error.what()));
    }
  }

  TrainResult result() {
    TrainResult result;
    result.step = counters().step;
    result.steps = steps();
    result.tokens = counters().tokens;
    result.tokens_per_second = static_cast<double>(counters().tokens) / counters().seconds;
    const Transformer& model = trainer_.model();
    for (const Parameter& parameter : trainer_.replica().parameters().list()) {
      if (parameter.id.layer >= std::ssize(model.config().layers)) continue;
      result.parameters += parameter.count();
      result.active_parameters += model.is_active(parameter.id) ? parameter.count() : 0;
    }
    if (!folder_.has(run_file::metrics)) return result;
    const std::vector<TrainingStep> lines = read_metrics(folder_.path());
    if (lines.empty()) return result;
    result.loss = lines.back().loss;
    result.initial_validation = lines.front().initial_validation;
    if (lines.back().step == steps()) result.validation = lines.back().validation;
    // A run of format 1 may have ended on another amount of text, which would not compare.
    if (result.validation && record().format == 1)
      result.validation = method_->validate(TrainingMethod::Moment::last);
    return result;
  }

  const TrainCallbacks& callbacks_;
  RunFolder folder_;
  TrainOptions options_;
  Request request_;
  ModelFiles files_;
  std::optional<Checkpoint> first_weights_;  // until the trainer has them
  Trainer trainer_;
  std::unique_ptr<TrainingMethod> method_;
  std::optional<MetricsFile> metrics_;
  Size saved_step_ = 0;
  Clock::time_point last_save_;
};

// Only rank 0 looks at the recipe and the run's folder.
TrainResult run_on_ranks(const TrainOptions& options, const TrainCallbacks& callbacks,
                         bool finetunes) {
  if (Ranks* const ranks = ranks_of(options.cluster)) {
    agree_on_options(*ranks, options);
    if (ranks->rank() > 0) {
      run_training_worker(*ranks, options.threads);
      return {};
    }
  }
  try {
    return Run(finetunes ? with_finetuning_method(options) : options, callbacks).run();
  } catch (const fs::filesystem_error& error) {
    throw Error(describe(error));
  }
}

}  // namespace

TrainResult train(const TrainOptions& options, const TrainCallbacks& callbacks) {
  return run_on_ranks(options, callbacks, false);
}

TrainResult finetune(const TrainOptions& options, const TrainCallbacks& callbacks) {
  return run_on_ranks(options, callbacks, true);
}

}  // namespace kogia
