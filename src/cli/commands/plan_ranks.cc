#include "cli/commands/plan_ranks.h"

#include <fmt/format.h>

#include "base/fs/files.h"
#include "cli/table.h"
#include "cli/text.h"

namespace kogia::cli {

void add_ranks(JsonObject& object, const ClusterPlan& plan) {
  std::vector<JsonObject> ranks;
  for (const RankPlan& rank : plan.ranks) {
    ranks.emplace_back()
        .add("first_layer", rank.first_layer)
        .add("layers", rank.layers)
        .add("experts", rank.experts)
        .add("weight_bytes", rank.weight_bytes)
        .add("cache_bytes", rank.cache_bytes);
  }
  object.add("ranks", ranks)
      .add("prefill_traffic_bytes_per_token", plan.prefill_traffic_bytes_per_token)
      .add("decode_traffic_bytes_per_token", plan.decode_traffic_bytes_per_token)
      .add("decode_hops", plan.decode_hops);
}

std::string ranks_as_table(const std::string& model, const ClusterPlan& plan) {
  Table rows = {{"rank", "layers", "experts a layer", "weights", "cache", "memory"}};
  for (const RankPlan& rank : plan.ranks) {
    rows.push_back({std::to_string(rows.size() - 1),
                    rank.layers > 0
                        ? fmt::format("{}-{}", rank.first_layer, rank.first_layer + rank.layers - 1)
                        : "none",
                    grouped(rank.experts), readable_bytes(rank.weight_bytes),
                    readable_bytes(rank.cache_bytes),
                    readable_bytes(rank.weight_bytes + rank.cache_bytes)});
  }
  return fmt::format(
      "\n{} on {} ranks\n{}For a token they send {} in prefill and {} in decode, where it waits "
      "for the network {} times.\nRanks add memory and throughput; one reply is little faster.\n",
      printable(model), plan.ranks.size(), lay_out(rows, ">>>>>>"),
      readable_bytes(static_cast<Size>(plan.prefill_traffic_bytes_per_token)),
      readable_bytes(static_cast<Size>(plan.decode_traffic_bytes_per_token)), plan.decode_hops);
}

}  // namespace kogia::cli
