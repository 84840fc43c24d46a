#include "kogia/compare.h"

#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/progress_line.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/text.h"

namespace kogia::cli {
namespace {

Comparison compare_with_progress(const CompareOptions& options) {
  const DeferInterrupt defer;
  ProgressLine line;
  bool has_unsaved_steps = false;
  CompareCallbacks callbacks;
  TrainCallbacks& training = callbacks.training;
  training.notice = [&](std::string_view message) {
    line.show({});  // finished work, which clears the line
    say(message);
  };
  training.progress = [&](const Progress& progress) {
    if (!has_unsaved_steps) throw_if_interrupted();
    line.show(progress);
  };
  training.step = [&](const TrainingStep& done, Size steps) {
    has_unsaved_steps = true;
    line.show({fmt::format("step {}, loss {:.3f}", done.step, done.loss), Progress::Unit::tokens,
               done.tokens, done.tokens / done.step * steps});
    if (done.step == steps && done.validation) {
      training.notice(fmt::format("validation perplexity {:.2f}", done.validation->perplexity));
    }
    return !was_interrupted();
  };
  training.saved = [&](Size /*step*/) { has_unsaved_steps = false; };
  callbacks.starting = [&](std::string_view recipe, Size seed, Size number, Size runs) {
    throw_if_interrupted();
    training.notice(fmt::format("run {} of {}: {}, seed {}", number, runs, recipe, seed));
  };
  return compare(options, callbacks);
}

}  // namespace

void run_compare(const CompareArguments& arguments) {
  const Comparison comparison = compare_with_progress(arguments.options);
  if (!comparison.finished) {
    say("saved; go on with the same command and --resume");
    throw Interrupted();
  }
  say(fmt::format("the charts are in {}", (arguments.options.out / "comparison.html").string()));
  if (arguments.json) return print(comparison.json() + '\n');
  Table rows = comparison.table();
  for (auto& row : rows) row.front() = printable(row.front());
  print(fmt::format("{}\n{}\n", lay_out(rows, '<' + std::string(rows.front().size() - 1, '>')),
                    comparison.terms()));
}

}  // namespace kogia::cli
