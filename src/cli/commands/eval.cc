#include <fmt/format.h>

#include <cmath>

#include "base/json_writer.h"
#include "cli/commands/commands.h"
#include "cli/job.h"
#include "cli/progress_line.h"
#include "cli/table.h"
#include "cli/text.h"

namespace kogia::cli {

void run_eval(const EvalArguments& arguments) {
  EvaluateOptions options = arguments.options;
  options.notice = say;
  options.chat_template = chat_template_for(arguments, options.chat_template);
  const std::filesystem::path folder = fetch_config(arguments.model);
  fetch(arguments.model, Files::tokenizer);
  const Evaluator evaluator =
      with_progress([&](const auto& progress) { return Evaluator(folder, options, progress); });
  const Model model = load_model(arguments);
  const Evaluation result =
      with_progress([&](const auto& progress) { return evaluator.run(model, progress); });

  JsonObject object;
  object.add("rows", result.rows).add("tokens", result.tokens);
  Table rows = {{"rows", grouped(result.rows)}, {"tokens", grouped(result.tokens)}};
  const auto add = [&](std::string key, const std::optional<Estimate>& estimate) {
    if (!estimate) return;
    const auto [value, error] = *estimate;
    object.add(key, value).add(key + "_standard_error", error);
    std::ranges::replace(key, '_', ' ');
    rows.push_back({key, std::isnan(error) ? fmt::format("{:.4f}", value)
                                           : fmt::format("{:.4f} ± {:.4f}", value, error)});
  };
  add("accuracy", result.accuracy);
  add("normalized_accuracy", result.normalized_accuracy);
  add("perplexity", result.perplexity);
  add("bits_per_byte", result.bits_per_byte);
  if (arguments.json) return print_json(object);
  print(lay_out(rows, "<<"));
}

}  // namespace kogia::cli
