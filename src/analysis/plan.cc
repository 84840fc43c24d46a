#include "kogia/plan.h"

#include <cmath>

#include "backend/cpu/probes.h"
#include "base/fail.h"
#include "base/resources.h"
#include "cache/cache_size.h"
#include "cache/sequence_cache.h"
#include "runtime/loading/gpu_share.h"
#include "runtime/loading/model_shapes.h"

namespace kogia {
namespace {

// The shares of the machine's limits that ops reach in `bench --profile`.
constexpr double bandwidth_reached = 0.9;
constexpr double float_reached = 0.7;
constexpr double int8_reached = 0.65;

void add_operations(Effort& effort, Size multiplications, Arithmetic arithmetic, double share) {
  effort.operations_in(arithmetic) += 2 * share * static_cast<double>(multiplications);
}

// Of a token's operations in a layer, the share that a long prefill runs.
double prefill_share(const Transformer& model, Size layer, Size context) {
  const Tail& tail = model.tail();
  if (layer < tail.layers.begin) return 1;
  const Size interval =
      snapshot_interval_of(model.registry().cache_streams, default_snapshot_interval);
  const Size tokens = (tail.layers.end - layer) * tail.window;
  return std::min(static_cast<double>(tokens) / static_cast<double>(std::min(context, interval)),
                  1.0);
}

// With the context of a prefill, its operations are those that it runs.
Effort weights_effort(const Transformer& model, Precision precision, Size prefill = 1) {
  Effort effort{static_cast<double>(model.weight_bytes_per_token())};
  for (const auto& [id, weight] : model.registry().weights) {
    if (weight.repacked == nullptr || !model.is_active(id) || model.looks_up(id)) continue;
    add_operations(
        effort, weight.rows * weight.cols,
        default_kernels().plan_packing(weight.format, limit_of(precision), 0, 0).arithmetic,
        prefill_share(model, id.layer, prefill));
  }
  return effort;
}

// The entries that a layer's indexer scores.
Size scored(const ModelConfig& config, const LayerConfig& layer, Size entries) {
  const IndexerConfig& indexer = config.indexer;
  if (!layer.indexed || layer.shares_choice) return 0;
  if (layer.candidates != Candidates::within) return entries;
  return std::min(entries, indexer.candidate_blocks * indexer.candidate_block);
}

// Attention's and the indexers', for the last of `context` tokens.
Effort context_effort(const Transformer& model, Size context, Precision precision,
                      Size prefill = 1) {
  const ModelConfig& config = model.config();
  const AttentionConfig& attention = config.attention;
  Effort effort;
  for (Size index = 0; const LayerConfig& layer : config.layers) {
    const double share = prefill_share(model, index++, prefill);
    const bool compressed = layer.attention == AttentionKind::compressed;
    const Size recent = layer.window > 0 ? std::min(context, layer.window) : context;
    const Size entries = !compressed                ? recent
                         : layer.compress_ratio > 0 ? context / layer.compress_ratio
                                                    : 0;
    const Size seen = (compressed ? recent : 0) +
                      (layer.indexed ? std::min(entries, config.indexer.top_k) : entries);
    const Size key_and_value = layer.attention == AttentionKind::latent
                                   ? 2 * attention.latent_rank + layer.rope.width()
                                   : 2 * attention.head_width;
    add_operations(effort, seen * attention.heads * key_and_value,
                   attention_arithmetic(default_kernels(), limit_of(precision)), share);
    if (entries > config.indexer.top_k) {
      add_operations(
          effort, scored(config, layer, entries) * config.indexer.heads * config.indexer.head_width,
          std::min(limit_of(precision), Arithmetic::int8), share);
    }
  }
  for (const CacheStream& stream : model.registry().cache_streams) {
    const Interval live = stream.live_rows(context);
    const Size all = live.end - live.begin;
    for (Size index = stream.layers.begin; index < stream.layers.end; ++index) {
      const LayerConfig& layer = config.layers[index];
      const bool is_shared = index > stream.layers.begin;
      const Size rows = stream.sparse ? std::min(all, config.indexer.top_k)
                        : is_shared   ? scored(config, layer, all)
                                      : all;
      effort.bytes += static_cast<double>(rows * stream.row_bytes());
    }
  }
  return effort;
}

ContextCost cost_at(const Transformer& model, const Effort& weights, Size context,
                    const Machine& machine, Precision precision) {
  const auto reading = [&](const Effort& effort) {
    return effort.bytes / (bandwidth_reached * machine.bandwidth_bytes_per_second);
  };
  const auto computing = [&](const Effort& effort) {
    return effort.float_operations / (float_reached * machine.float_operations_per_second) +
           effort.as_int8_operations() / (int8_reached * machine.int8_operations_per_second);
  };
  const Effort past = context_effort(model, context, precision);
  return {context, expected_cache_bytes(model.registry().cache_streams, context),
          weights.operations() + past.operations(),
          1 / (std::max(reading(weights), computing(weights)) +
               std::max(reading(past), computing(past))),
          1 / (computing(weights_effort(model, precision, context)) +
               computing(context_effort(model, context, precision, context)))};
}

// By the share of the experts that a cache holds. The points are from a published run of
// V4.1-Flash, whose cache was an LRU.
double usual_hit_rate(double held) {
  constexpr std::array<std::array<double, 2>, 7> points = {
      {{0, 0}, {0.065, 0.585}, {0.13, 0.723}, {0.26, 0.855}, {0.39, 0.917}, {0.52, 0.954}, {1, 1}}};
  std::size_t next = 1;
  while (next + 1 < points.size() && points[next][0] < held) ++next;
  const auto [from, to] = std::pair(points[next - 1], points[next]);
  return std::lerp(from[1], to[1], (held - from[0]) / (to[0] - from[0]));
}

}  // namespace

Machine measure_machine(int threads) {
  CpuBackend cpu(default_kernels(), threads, Precision::fast);
  return {available_memory(), BandwidthProbe(cpu).measure(), measure_arithmetic(cpu, false),
          measure_arithmetic(cpu, true)};
}

ModelPlan plan(const std::filesystem::path& path, Size context, const Machine& machine,
               Precision precision) {
  check_planned_context(context);
  const ModelShapes shapes(path, precision);
  const Transformer& model = shapes.model();
  const Effort weights = weights_effort(model, precision);
  ModelPlan result;
  result.name = path.string();
  result.longest_context = model.config().context;
  result.weight_bytes_per_token = model.weight_bytes_per_token();
  for (const auto& [id, weight] : model.registry().weights)
    (stays_on_disk(id.role) ? result.table_bytes : result.weight_bytes) += weight.bytes();
  result.cache_bytes_per_token = cache_bytes_per_token(model.registry().cache_streams);
  result.cost = cost_at(model, weights, context, machine, precision);
  for (Size tokens = 1; tokens < context; tokens *= 2)
    result.curve.push_back(cost_at(model, weights, tokens, machine, precision));
  result.curve.push_back(result.cost);
  return result;
}

GpuPlan plan_gpu(const std::filesystem::path& path, Size memory_bytes, Precision precision) {
  if (memory_bytes < 1) fail("a GPU's memory is {}, but must be positive", memory_bytes);
  const ModelShapes shapes(path, precision, true);
  return share_with_gpu(shapes.model(), Placement(shapes.model().config()), {memory_bytes}).plan;
}

GpuSpeed estimate_gpu(const std::filesystem::path& path, Size context, const GpuPlan& plan,
                      const GpuLimits& gpu, const Machine& host, Precision precision) {
  // Simple kernels have reached these shares of an H100's limits.
  const double bandwidth = 0.7 * gpu.bandwidth_bytes_per_second;
  const double arithmetic = 0.4 * gpu.operations_per_second;
  check_planned_context(context);
  const ModelShapes shapes(path, precision);
  const Transformer& model = shapes.model();
  double routed = 0;  // the experts' bytes, for one token and in all
  double experts = 0;
  for (const auto& [id, weight] : model.registry().weights) {
    if (id.expert < 0) continue;
    experts += static_cast<double>(weight.bytes());
    if (model.is_active(id)) routed += static_cast<double>(weight.bytes());
  }
  const Effort weights = weights_effort(model, precision);
  const Effort past = context_effort(model, context, precision);
  double computing = 0;
  for (const Effort& prefill : {weights_effort(model, precision, context),
                                context_effort(model, context, precision, context)})
    computing += prefill.operations() / arithmetic;
  const Size lent = std::clamp<Size>(
      expected_cache_bytes(model.registry().cache_streams, context) - plan.cache_bytes, 0,
      plan.lent_bytes);
  const double held = plan.held_experts == plan.experts && lent == 0
                          ? 1
                          : std::min(static_cast<double>(plan.expert_bytes - lent) / experts, 1.0);
  const double hits = usual_hit_rate(held);
  const double on_host =
      (1 - hits) * routed / (bandwidth_reached * host.bandwidth_bytes_per_second);
  const double sending =
      (1 - held) * experts / gpu.link_bytes_per_second / static_cast<double>(plan.long_chunk);
  return {hits,
          1 / ((weights.bytes - routed + past.bytes) / bandwidth +
               std::max(on_host, hits * routed / bandwidth)),
          1 / std::max(computing, sending)};
}

}  // namespace kogia
