#include "cli/commands/plan_gpu.h"

#include <fmt/format.h>

#include "base/fs/files.h"
#include "cli/table.h"
#include "cli/text.h"

namespace kogia::cli {

JsonObject gpu_as_json(const GpuPlan& gpu, const ModelPlan& model) {
  return JsonObject()
      .add("memory_bytes", gpu.memory_bytes)
      .add("fits", gpu.fits)
      .add("dense_bytes", gpu.dense_bytes)
      .add("working_bytes", gpu.working_bytes)
      .add("expert_bytes", gpu.expert_bytes)
      .add("cache_bytes", gpu.cache_bytes)
      .add("context_fits", gpu.fits && model.cost.cache_bytes <= gpu.cache_bytes)
      .add("held_experts", gpu.held_experts)
      .add("experts", gpu.experts)
      .add("host_bytes", gpu.host_bytes)
      .add("chunk", gpu.chunk);
}

std::string gpu_as_table(const GpuPlan& gpu, const ModelPlan& model) {
  const std::string title = fmt::format("\n{} with {} of GPU memory\n", printable(model.name),
                                        readable_bytes(gpu.memory_bytes));
  if (!gpu.fits) {
    return fmt::format("{}It does not fit: its dense weights take {}, and working memory {}.\n",
                       title, readable_bytes(gpu.dense_bytes), readable_bytes(gpu.working_bytes));
  }
  Table rows = {{"dense weights", readable_bytes(gpu.dense_bytes), ""},
                {"working memory", readable_bytes(gpu.working_bytes),
                 fmt::format("for chunks of {} tokens", grouped(gpu.chunk))},
                {"room for the cache", readable_bytes(gpu.cache_bytes),
                 fmt::format("{} for {} tokens",
                             model.cost.cache_bytes <= gpu.cache_bytes ? "enough" : "too little",
                             grouped(model.cost.context))}};
  if (gpu.experts > 0) {
    rows.push_back({"experts", readable_bytes(gpu.expert_bytes),
                    fmt::format("{} of {}", grouped(gpu.held_experts), grouped(gpu.experts))});
  }
  rows.push_back({"left in system memory", readable_bytes(gpu.host_bytes), ""});
  return title + lay_out(rows, "<><");
}

}  // namespace kogia::cli
