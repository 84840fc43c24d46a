#include "kogia/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/fs/files.h"
#include "base/json_writer.h"
#include "cli/commands/commands.h"
#include "cli/commands/plan_gpu.h"
#include "cli/commands/plan_ranks.h"
#include "cli/job.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/text.h"

namespace kogia::cli {
namespace {

bool fits(const ModelPlan& plan, const Machine& machine) {
  return plan.weight_bytes + plan.cost.cache_bytes <= machine.memory_bytes;
}

JsonObject plan_as_json(const ModelPlan& plan, const Machine& machine) {
  return JsonObject()
      .add("model", plan.name)
      .add("context", plan.cost.context)
      .add("weight_bytes", plan.weight_bytes)
      .add("weight_bytes_per_token", plan.weight_bytes_per_token)
      .add("table_bytes", plan.table_bytes)
      .add("cache_bytes", plan.cost.cache_bytes)
      .add("cache_bytes_per_token", plan.cache_bytes_per_token)
      .add("flops_per_token", plan.cost.flops_per_token)
      .add("fits", fits(plan, machine))
      .add("decode_tokens_per_second", plan.cost.decode_tokens_per_second)
      .add("prefill_tokens_per_second", plan.cost.prefill_tokens_per_second);
}

std::string plans_as_table(const std::vector<ModelPlan>& plans, const Machine& machine) {
  Table rows;
  for (const char* name :
       {"", "context", "weights", "  read for a token", "cache", "  added by a token",
        "arithmetic for a token", "fits in memory", "decode, if it fits", "prefill, if it fits"}) {
    rows.push_back({name});
  }
  for (const ModelPlan& plan : plans) {
    const ContextCost& cost = plan.cost;
    const std::vector<std::string> column = {
        printable(plan.name),
        grouped(cost.context),
        readable_bytes(plan.weight_bytes),
        readable_bytes(plan.weight_bytes_per_token),
        readable_bytes(cost.cache_bytes),
        grouped(std::llround(plan.cache_bytes_per_token)) + " B",
        fmt::format(fmt::runtime(cost.flops_per_token < 1e12 ? "{:.4g} GFLOP" : "{:.0f} GFLOP"),
                    cost.flops_per_token / 1e9),
        fits(plan, machine) ? "yes" : "no",
        about_rate(cost.decode_tokens_per_second),
        about_rate(cost.prefill_tokens_per_second)};
    for (std::size_t i = 0; i < rows.size(); ++i) rows[i].push_back(column[i]);
  }
  if (std::ranges::any_of(plans, [](const ModelPlan& plan) { return plan.table_bytes > 0; })) {
    std::vector<std::string>& row = *rows.emplace(rows.begin() + 4, 1, "tables, left on disk");
    for (const ModelPlan& plan : plans) row.push_back(readable_bytes(plan.table_bytes));
  }
  return fmt::format(
      "{}\nSpeeds are estimates at that depth, from this machine's {}/s and {:.0f} GFLOP/s. It has "
      "{} free.\n",
      lay_out(rows, '<' + std::string(plans.size(), '>')),
      readable_bytes(static_cast<Size>(machine.bandwidth_bytes_per_second)),
      machine.float_operations_per_second / 1e9, readable_bytes(machine.memory_bytes));
}

// Side by side, paths are shown without the folders that all of them start with.
std::size_t common_folders(const std::vector<std::string>& models) {
  std::size_t length = models.size() > 1 ? std::string::npos : 0;
  for (const std::string& model : models) {
    const auto shared = std::ranges::mismatch(model, models[0]).in1 - model.begin();
    const std::string start = model.substr(0, std::min<Size>(shared, std::ssize(model) - 1));
    length = std::min(length, start.rfind('/') + 1);
  }
  return length;
}

GpuLimits limits_of(const PlanArguments& arguments) {
  GpuLimits limits;
  if (arguments.gpu_bandwidth) limits.bandwidth_bytes_per_second = 1e9 * *arguments.gpu_bandwidth;
  if (arguments.gpu_tflops) limits.operations_per_second = 1e12 * *arguments.gpu_tflops;
  if (arguments.gpu_link) limits.link_bytes_per_second = 1e9 * *arguments.gpu_link;
  return limits;
}

}  // namespace

void run_plan(const PlanArguments& arguments) {
  const bool is_all_output =
      arguments.html && check_page(*arguments.html, arguments.json,
                                   {arguments.models.begin(), arguments.models.end()});
  std::vector<std::filesystem::path> paths;
  std::vector<RecipeConfig> recipes;
  Size longest = 0;
  for (const std::string& model : arguments.models) {
    std::filesystem::path& path = paths.emplace_back(
        is_recipe(model) ? recipes.emplace_back(model).path() : fetch(model, Files::config));
    // A hub name's folder may hold only some of its shards, or a GGUF model of the same repository.
    if (path != model && is_directory(path)) path /= "config.json";
    longest = std::max(longest, summarize_config(path).context);
  }
  const Size context = arguments.context.value_or(longest);
  const Machine machine = measure_machine(arguments.threads);
  std::vector<ModelPlan> plans;
  std::vector<JsonObject> objects;
  std::string placements;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    plans.push_back(plan(paths[i], context, machine, arguments.precision));
    plans.back().name = arguments.models[i];
    if (context > plans.back().longest_context) {
      say(fmt::format("{} takes {} tokens at most", printable(arguments.models[i]),
                      grouped(plans.back().longest_context)));
    }
    objects.push_back(plan_as_json(plans.back(), machine));
    plans.back().name.erase(0, common_folders(arguments.models));
    if (arguments.gpu_memory > 0) {
      GpuEstimate gpu{plan_gpu(paths[i], arguments.gpu_memory, arguments.precision),
                      limits_of(arguments)};
      if (gpu.plan.fits)
        gpu.speed =
            estimate_gpu(paths[i], context, gpu.plan, gpu.limits, machine, arguments.precision);
      objects.back().add("gpu", gpu_as_json(gpu, plans.back()));
      placements += gpu_as_table(gpu, plans.back());
    }
    if (!arguments.ranks) continue;
    const ClusterPlan spread =
        plan_ranks(paths[i], context, *arguments.ranks, arguments.parallel, arguments.precision);
    add_ranks(objects.back(), spread);
    placements += ranks_as_table(plans.back().name, spread);
  }
  if (arguments.html) write_plan_page(plans, *arguments.html);
  if (is_all_output) return;
  if (!arguments.json) return print(plans_as_table(plans, machine) + placements);
  print_json(JsonObject(objects[0])
                 .add("models", objects)
                 .add("memory_bytes", machine.memory_bytes)
                 .add("bandwidth_bytes_per_second", machine.bandwidth_bytes_per_second));
}

}  // namespace kogia::cli
