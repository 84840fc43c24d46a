#include "cli/commands/plan_gpu.h"

#include <fmt/format.h>

#include "base/fs/files.h"
#include "cli/table.h"
#include "cli/text.h"

namespace kogia::cli {
namespace {

bool context_fits(const GpuPlan& gpu, const ModelPlan& model) {
  return gpu.fits && model.cost.cache_bytes <= gpu.cache_bytes + gpu.lent_bytes;
}

}  // namespace

std::string about_rate(double rate) {
  return fmt::format("{:.{}f} tokens/s", rate, rate < 1 ? 2 : rate < 100 ? 1 : 0);
}

JsonObject gpu_as_json(const GpuEstimate& estimate, const ModelPlan& model) {
  const auto& [gpu, limits, speed] = estimate;
  return JsonObject()
      .add("memory_bytes", gpu.memory_bytes)
      .add("fits", gpu.fits)
      .add("dense_bytes", gpu.dense_bytes)
      .add("working_bytes", gpu.working_bytes)
      .add("expert_bytes", gpu.expert_bytes)
      .add("cache_bytes", gpu.cache_bytes)
      .add("context_fits", context_fits(gpu, model))
      .add("held_experts", gpu.held_experts)
      .add("experts", gpu.experts)
      .add("host_bytes", gpu.host_bytes)
      .add("chunk", gpu.chunk)
      .add("lent_bytes", gpu.lent_bytes)
      .add("long_chunk", gpu.long_chunk)
      .add("expert_hit_rate", speed.expert_hit_rate)
      .add("decode_tokens_per_second", speed.decode_tokens_per_second)
      .add("prefill_tokens_per_second", speed.prefill_tokens_per_second);
}

std::string gpu_as_table(const GpuEstimate& estimate, const ModelPlan& model) {
  const auto& [gpu, limits, speed] = estimate;
  const std::string title = fmt::format("\n{} with {} of GPU memory\n", printable(model.name),
                                        readable_bytes(gpu.memory_bytes));
  if (!gpu.fits) {
    return fmt::format("{}It does not fit: its dense weights take {}, and working memory {}.\n",
                       title, readable_bytes(gpu.dense_bytes), readable_bytes(gpu.working_bytes));
  }
  Table rows = {{"dense weights", readable_bytes(gpu.dense_bytes), ""},
                {"working memory", readable_bytes(gpu.working_bytes),
                 fmt::format("for chunks of {} tokens", grouped(gpu.chunk))},
                {"room for the cache", readable_bytes(gpu.cache_bytes + gpu.lent_bytes),
                 fmt::format("{} for {} tokens", context_fits(gpu, model) ? "enough" : "too little",
                             grouped(model.cost.context))}};
  if (gpu.experts > 0) {
    rows.push_back(
        {"experts", readable_bytes(gpu.expert_bytes),
         fmt::format("{} of {}{}", grouped(gpu.held_experts), grouped(gpu.experts),
                     gpu.lent_bytes > 0 ? fmt::format("; a growing cache takes up to {} of this",
                                                      readable_bytes(gpu.lent_bytes))
                                        : "")});
  }
  rows.push_back({"left in system memory", readable_bytes(gpu.host_bytes), ""});
  rows.push_back({"decode", about_rate(speed.decode_tokens_per_second),
                  speed.expert_hit_rate < 1
                      ? fmt::format("if {:.0f}% of the routes hit", 100 * speed.expert_hit_rate)
                      : ""});
  rows.push_back({"prefill", about_rate(speed.prefill_tokens_per_second), ""});
  return fmt::format(
      "{}{}Speeds are estimates, for a GPU with {:g} GB/s and {:g} TFLOP/s on a link of {:g} "
      "GB/s.\n",
      title, lay_out(rows, "<><"), limits.bandwidth_bytes_per_second / 1e9,
      limits.operations_per_second / 1e12, limits.link_bytes_per_second / 1e9);
}

}  // namespace kogia::cli
