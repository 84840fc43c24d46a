#include "kogia/inspect.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/fail.h"
#include "base/fs/files.h"
#include "base/json_writer.h"
#include "cli/commands/commands.h"
#include "cli/job.h"
#include "cli/progress_line.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/text.h"

namespace kogia::cli {
namespace {

std::string readable_count(Size count) {
  const auto value = static_cast<double>(count);
  if (count >= 999'950'000) return fmt::format("{:.1f} billion", value / 1e9);
  if (count >= 1'000'000) return fmt::format("{:.1f} million", value / 1e6);
  return grouped(count);
}

// "0-2, 5", or for layers that take turns "3, 5, ..., 41". `numbers` rise.
std::string readable_list(std::span<const Size> numbers) {
  std::string text;
  while (!numbers.empty()) {
    const Size step = numbers.size() > 1 ? numbers[1] - numbers[0] : 0;
    std::size_t run = 1;
    while (run < numbers.size() && numbers[run] - numbers[run - 1] == step) ++run;
    if (!text.empty()) text += ", ";
    if (step == 1) {
      text += fmt::format("{}-{}", numbers[0], numbers[run - 1]);
    } else if (run >= 4) {
      text += fmt::format("{}, {}, ..., {}", numbers[0], numbers[1], numbers[run - 1]);
    } else {
      text += std::to_string(numbers[0]);
      run = 1;
    }
    numbers = numbers.subspan(run);
  }
  return text;
}

std::string overview(const ModelSummary& summary, std::optional<bool> has_template) {
  Table rows = {{"family", summary.family},
                {"parameters", readable_count(summary.parameters)},
                {"active per token", readable_count(summary.active_parameters)},
                {"layers", grouped(std::ssize(summary.layers))},
                {"width", grouped(summary.width)},
                {"vocabulary", grouped(summary.vocabulary)},
                {"context", grouped(summary.context) + " tokens"}};
  if (summary.residual_streams > 1) {
    rows.push_back({"residual streams", grouped(summary.residual_streams)});
  }
  if (has_template) rows.push_back({"chat template", *has_template ? "yes" : "no"});
  return lay_out(rows, "<<");
}

std::string layer_kinds(const std::vector<ModelSummary::Layer>& layers) {
  std::vector<std::vector<Size>> groups;
  for (Size i = 0; i < std::ssize(layers); ++i) {
    const auto alike = std::ranges::find_if(groups, [&](const std::vector<Size>& group) {
      const ModelSummary::Layer& first = layers[group[0]];
      return first.attention == layers[i].attention && first.feed_forward == layers[i].feed_forward;
    });
    (alike != groups.end() ? *alike : groups.emplace_back()).push_back(i);
  }
  Table rows = {{"layers", "attention", "feed-forward"}};
  for (const std::vector<Size>& group : groups) {
    const ModelSummary::Layer& first = layers[group[0]];
    rows.push_back({readable_list(group), first.attention, first.feed_forward});
  }
  return lay_out(rows, "<<<");
}

std::string storage(const ModelSummary& summary) {
  Table rows = {{"format", "parameters", "size"}};
  Size bytes = 0;
  for (const ModelSummary::Storage& part : summary.formats) {
    rows.push_back({part.format, readable_count(part.parameters), readable_bytes(part.bytes)});
    bytes += part.bytes;
  }
  if (summary.formats.size() > 1) {
    rows.push_back({"all", readable_count(summary.parameters), readable_bytes(bytes)});
  }
  return lay_out(rows, "<>>") +
         (summary.from_config ? "Formats are those that the config names.\n" : "");
}

JsonObject as_json(const ModelSummary& summary) {
  std::vector<JsonObject> layers;
  for (const ModelSummary::Layer& layer : summary.layers) {
    layers.emplace_back().add("attention", layer.attention).add("feed_forward", layer.feed_forward);
  }
  std::vector<JsonObject> formats;
  for (const ModelSummary::Storage& part : summary.formats) {
    formats.emplace_back()
        .add("format", part.format)
        .add("parameters", part.parameters)
        .add("bytes", part.bytes);
  }
  return JsonObject()
      .add("family", summary.family)
      .add("parameters", summary.parameters)
      .add("active_parameters", summary.active_parameters)
      .add("width", summary.width)
      .add("vocabulary", summary.vocabulary)
      .add("context", summary.context)
      .add("residual_streams", summary.residual_streams)
      .add("layers", layers)
      .add("formats", formats)
      .add("from_config", summary.from_config);
}

// The numbers in `ranges`, of which there are `count` to choose from.
std::vector<Size> listed(const std::vector<Interval>& ranges, Size count, std::string_view flag,
                         std::string_view whose) {
  std::vector<bool> chosen(count);
  for (const auto& [begin, end] : ranges) {
    if (const Size last = std::max(begin, end - 1); last >= count) {
      fail("{} takes 0 to {} for this {}, not {}", flag, count - 1, whose, last);
    }
    std::fill(chosen.begin() + begin,
              end == InspectArguments::open_end ? chosen.end() : chosen.begin() + end, true);
  }
  std::vector<Size> numbers;
  for (Size i = 0; i < count; ++i) {
    if (chosen[i]) numbers.push_back(i);
  }
  return numbers;
}

void write_page(const InspectArguments& arguments, const std::filesystem::path& out) {
  const InputArguments& input = arguments.input;
  const bool is_all_output = check_page(
      out, arguments.json,
      {arguments.model, input.text_file.value_or(input.ids_file.value_or("/dev/stdin"))});
  const Job job = prepare_job(arguments);
  const Size layers = std::ssize(job.summary.layers);
  const Size tokens = std::ssize(job.input.ids);
  InspectOptions options{arguments.engine,
                         arguments.model,
                         {listed(arguments.layers, layers, "--layers", "model"),
                          listed(arguments.positions, tokens, "--positions", "input")}};
  options.tokenizer = tokenizer_for_output(job, arguments.model);
  const std::filesystem::path folder = fetch(arguments.model, Files::all);
  const Shown shown = with_progress([&](const auto& progress) {
    return write_inspection_page(folder, job.input.ids, options, out, progress);
  });
  if (is_all_output) return;
  // What has gone into a pipe cannot be counted afterwards.
  const auto bytes = static_cast<Size>(
      std::filesystem::is_regular_file(out) ? std::filesystem::file_size(out) : 0);
  if (arguments.json) {
    return print_json(JsonObject()
                          .add("path", out.string())
                          .add("bytes", bytes)
                          .add("tokens", tokens)
                          .add("layers", shown.layers)
                          .add("positions", shown.positions));
  }
  const auto share = [](const std::vector<Size>& some, Size all, std::string_view flag) {
    if (std::ssize(some) == all) return "all " + grouped(all);
    return fmt::format("{} of {}: {} (see {})", grouped(std::ssize(some)), grouped(all),
                       readable_list(some), flag);
  };
  print(lay_out(
      {{"page", printable(out.string()) + (bytes > 0 ? " (" + readable_bytes(bytes) + ")" : "")},
       {"layers", share(shown.layers, layers, "--layers")},
       {"tokens", share(shown.positions, tokens, "--positions")}},
      "<<"));
}

}  // namespace

void run_inspect(const InspectArguments& arguments) {
  std::optional<RecipeConfig> recipe;
  if (is_recipe(arguments.model)) recipe.emplace(arguments.model);
  if (arguments.html && recipe)
    fail("{} is a recipe, which has no weights to run: train it first", arguments.model);
  if (arguments.html) return write_page(arguments, *arguments.html);
  const std::filesystem::path path =
      recipe ? recipe->path() : fetch(arguments.model, Files::config);
  if (path.extension() == ".safetensors") fail("give the folder that holds {}", arguments.model);
  // A hub name is described by its config, however much of it has been downloaded.
  const ModelSummary summary = path == arguments.model ? summarize(path) : summarize_config(path);
  std::optional<bool> has_template;  // a config alone does not say
  if (!summary.from_config) has_template = chat_template(path).has_value();
  if (arguments.json) {
    JsonObject object = as_json(summary);
    if (has_template) object.add("chat_template", *has_template);
    return print_json(object);
  }
  print(fmt::format("{}\n{}\n{}", overview(summary, has_template), layer_kinds(summary.layers),
                    storage(summary)));
}

}  // namespace kogia::cli
