#include "kogia/compare.h"

#include <fmt/format.h>

#include "cli/commands/commands.h"
#include "cli/commands/training_progress.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/text.h"

namespace kogia::cli {
namespace {

Comparison compare_with_progress(const CompareOptions& options) {
  TrainingProgress progress;
  CompareCallbacks callbacks;
  callbacks.training = progress.callbacks([](const TrainingStep& done, Size steps) {
    return done.step < steps
               ? ""
               : fmt::format("validation perplexity {:.2f}", done.validation->perplexity);
  });
  callbacks.starting = [&](std::string_view recipe, Size seed, Size number, Size runs) {
    throw_if_interrupted();
    progress.notice(fmt::format("run {} of {}: {}, seed {}", number, runs, recipe, seed));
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
