#include "kogia/train.h"

#include <fmt/format.h>

#include <chrono>

#include "base/json_writer.h"
#include "cli/commands/commands.h"
#include "cli/commands/reward_command.h"
#include "cli/commands/training_progress.h"
#include "cli/flags/arguments.h"
#include "cli/job.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/text.h"
#include "kogia/report.h"

namespace kogia::cli {
namespace {

std::string figures_of(const Validation& validation) {
  if (validation.reward) return fmt::format("validation reward {:.3f}", *validation.reward);
  std::string text = fmt::format("validation loss {:.4f}", validation.loss);
  if (validation.bits_per_byte > 0)
    text += fmt::format(", {:.3f} bits per byte", validation.bits_per_byte);
  if (validation.dense_loss) text += fmt::format(", dense loss {:.4f}", *validation.dense_loss);
  if (validation.accuracy) text += fmt::format(", accuracy {:.3f}", *validation.accuracy);
  return text;
}

std::string describe(const TrainingStep& done, Size steps) {
  if (done.step == steps) return "";  // the result follows
  return fmt::format("step {} of {}: {}", done.step, steps, figures_of(*done.validation));
}

JsonObject json_of(const Validation& validation) {
  JsonObject figures;
  figures.add("tokens", validation.tokens).add("loss", validation.loss);
  if (validation.perplexity > 0)
    figures.add("perplexity", validation.perplexity).add("bits_per_byte", validation.bits_per_byte);
  if (validation.dense_loss) figures.add("dense_loss", *validation.dense_loss);
  if (const std::optional<Recall>& recall = validation.recall) {
    JsonObject shares;
    shares.add("best", recall->best).add("indexer", recall->indexer);
    figures.add("recall", shares.add("recent", recall->recent));
  }
  if (validation.accuracy) figures.add("accuracy", *validation.accuracy);
  if (validation.reward) figures.add("reward", *validation.reward);
  return figures;
}

void print_as_json(const TrainResult& result) {
  JsonObject object;
  object.add("steps", result.steps).add("tokens", result.tokens);
  object.add("parameters", result.parameters).add("active_parameters", result.active_parameters);
  object.add("tokens_per_second", result.tokens_per_second).add("loss", result.loss);
  if (result.initial_validation)
    object.add("initial_validation", json_of(*result.initial_validation));
  if (result.validation) object.add("validation", json_of(*result.validation));
  print_json(object);
}

void print_as_table(const TrainResult& result) {
  Table rows = {{"parameters", grouped(result.parameters)},
                {"steps", grouped(result.steps)},
                {"tokens", grouped(result.tokens)},
                {"tokens a second", grouped(static_cast<Size>(result.tokens_per_second))}};
  const auto add = [&](const std::string& name, double value) {
    rows.push_back({name, fmt::format("{:.4f}", value)});
  };
  add("last step's loss", result.loss);
  if (const std::optional<Validation>& validation = result.validation) {
    rows.push_back({"validation tokens", grouped(validation->tokens)});
    // Pre-training starts with a shorter validation, which would not compare.
    const auto& before = result.initial_validation;
    const auto add_both = [&](const std::string& name, auto figure) {
      const std::optional<double> after = *validation.*figure;
      if (!after) return;
      if (before && (validation->perplexity == 0 || before->tokens == validation->tokens))
        add(name + " before", std::optional<double>(*before.*figure).value_or(0));
      add(name, *after);
    };
    if (!validation->reward) add_both("validation loss", &Validation::loss);
    add_both("validation reward", &Validation::reward);
    add_both("validation accuracy", &Validation::accuracy);
    if (validation->dense_loss) add("with dense attention", *validation->dense_loss);
    if (validation->perplexity > 0) {
      add("perplexity", validation->perplexity);
      add("bits per byte", validation->bits_per_byte);
    }
    if (const std::optional<Recall>& recall = validation->recall) {
      rows.push_back(
          {"indexer's recall", fmt::format("{:.3f} (best possible {:.3f}, most recent {:.3f})",
                                           recall->indexer, recall->best, recall->recent)});
    }
  }
  print(lay_out(rows, "<<"));
}

using Train = TrainResult (*)(const TrainOptions&, const TrainCallbacks&);

TrainResult train_with_progress(Train start, const TrainArguments& arguments) {
  using Clock = std::chrono::steady_clock;
  TrainingProgress progress;
  TrainCallbacks callbacks = progress.callbacks(describe);
  callbacks.locate = [](const std::filesystem::path& name, bool with_weights) {
    return fetch(name.string(), with_weights ? Files::all : Files::tokenizer);
  };
  if (arguments.reward_command) callbacks.reward = reward_from(*arguments.reward_command);
  Clock::time_point next_report = Clock::now();
  callbacks.step = [&, show = callbacks.step](const TrainingStep& done, Size steps) {
    if (done.initial_validation && start == finetune)
      progress.notice("at the start: " + figures_of(*done.initial_validation));
    if (Clock::now() >= next_report && done.step < steps) {
      write_interim_report(arguments.options.out);
      next_report = Clock::now() + std::chrono::seconds(report_refresh_seconds);
    }
    return show(done, steps);
  };
  return start(arguments.options, callbacks);
}

void run_to_end(std::string_view command, Train start, const TrainArguments& arguments) {
  const TrainOptions& options = arguments.options;
  const TrainResult result = train_with_progress(start, arguments);
  if (result.step < result.steps) {
    write_interim_report(options.out);
    say(fmt::format("saved step {} of {}; go on with `kogia {} --out {} --resume`", result.step,
                    result.steps, command, options.out.string()));
    throw Interrupted();
  }
  say("the report is in " + write_report(options.out, options.threads).string());
  if (arguments.json) return print_as_json(result);
  print_as_table(result);
}

}  // namespace

void run_train(const TrainArguments& arguments) {
  const TrainOptions& options = arguments.options;
  if (!options.resume &&
      (options.data.empty() || (options.recipe.empty() && options.init.empty()))) {
    throw UsageError("a new run needs RECIPE or --init, and then --data; see `kogia train --help`");
  }
  run_to_end("train", train, arguments);
}

void run_finetune(const TrainArguments& arguments) {
  const TrainOptions& options = arguments.options;
  if (!options.resume && (options.data.empty() || options.init.empty()))
    throw UsageError("a new run needs MODEL, and then --data; see `kogia finetune --help`");
  run_to_end("finetune", finetune, arguments);
}

void run_train_worker(const TrainArguments& arguments) { train(arguments.options); }

}  // namespace kogia::cli
