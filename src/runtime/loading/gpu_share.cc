#include "runtime/loading/gpu_share.h"

#include <algorithm>

#include "base/fail.h"
#include "base/fs/mapping.h"
#include "cache/cache_size.h"
#include "runtime/chunks.h"
#include "runtime/loading/residency.h"

namespace kogia {
namespace {

// For unpacked weights, the indexer's scores, attention's parts, and streamed experts.
constexpr Size gpu_scratch_bytes = 256 << 20;
// For tables, vectors, graphs, rows to be tiled, and the kernels that cuBLASLt loads.
constexpr Size gpu_slack_bytes = 256 << 20;

// Of the KV cache, before it takes any of the experts' room.
constexpr Size first_cache_bytes = 64 << 20;

std::vector<GpuShare::Layer> expert_layers(const Transformer& model, const Placement& placement) {
  std::vector<GpuShare::Layer> layers;
  for (const WeightRegistry::Item& item : model.registry().weights) {
    if (item.id.role != Role::expert_gate || !placement.holds(item.id)) continue;
    if (item.id.expert == 0)
      layers.push_back({{}, 0, item.id.layer + 1 >= std::ssize(model.config().layers)});
    layers.back().experts.push_back({item.weight, (&item)[1].weight, (&item)[2].weight});
  }
  return layers;
}

Size gpu_bytes(const Expert& expert) { return cuda::expert_offsets(expert)[3]; }
Size stored_bytes(const Expert& expert) {
  return expert.gate.bytes() + expert.up.bytes() + expert.down.bytes();
}

// Fixes each layer's next expert in turn, until the host has only `host_room` to hold. Changes
// nothing, and returns false, if they would take more than `room` or one cannot come to the GPU.
bool fix_experts(GpuShare& share, Size room, Size host_room, Size most) {
  GpuPlan plan = share.plan;
  std::vector<Size> fixed(share.layers.size());
  std::vector<bool> suits;
  for (const GpuShare::Layer& layer : share.layers) suits.push_back(cuda::are_alike(layer.experts));
  for (Size round = 0, added = 1; plan.host_bytes > host_room && added > 0 && round < most;
       ++round) {
    added = 0;
    for (std::size_t i = 0; i < fixed.size() && plan.host_bytes > host_room; ++i) {
      const std::vector<Expert>& experts = share.layers[i].experts;
      if (fixed[i] == std::ssize(experts) || !suits[i]) continue;
      plan.expert_bytes += gpu_bytes(experts[0]);
      plan.host_bytes -= stored_bytes(experts[fixed[i]++]);
      ++plan.held_experts;
      ++added;
    }
  }
  if (plan.expert_bytes > room || plan.host_bytes > host_room) return false;
  share.plan = plan;
  for (std::size_t i = 0; i < fixed.size(); ++i) share.layers[i].fixed = fixed[i];
  return true;
}

Size carry_bytes(const GpuPlan& plan, Size residual_bytes) {
  return plan.long_chunk > plan.chunk ? plan.long_chunk * residual_bytes : 0;
}

// Gives the rest of `left` to a cache of the experts that are not fixed.
void add_expert_cache(GpuShare& share, const GpuOffer& offer, Size left, Size residual_bytes,
                      Size context, Size for_longest) {
  GpuPlan& plan = share.plan;
  Size all = 0;
  Size most = 0;  // that the rules allow
  Size largest_layer = 0;
  for (const auto& [experts, fixed, is_last] : share.layers) {
    const Size each = gpu_bytes(experts[0]);
    const Size count = std::ssize(experts) - fixed;
    all += count * each;
    most += std::min(count, offer.rules.most_experts - fixed) * each;
    largest_layer = std::max(largest_layer, count * each);
  }
  // Pinned memory needs page tables on the GPU, of up to 8 bytes for 4 KB.
  const Size tables = std::min(plan.host_bytes / 512, (left - plan.expert_bytes) / 4);
  plan.working_bytes += tables;
  const Size room = left - plan.expert_bytes - tables;
  share.misses = true;
  const Size cached = std::min(most, room - std::min(room / 2, first_cache_bytes));
  share.room = {room, cached, offer.rules.wave_bytes};
  share.stack_bytes -= std::min(share.room.spare_bytes, gpu_scratch_bytes);
  plan.held_experts += static_cast<Size>(static_cast<double>(plan.experts - plan.held_experts) *
                                         static_cast<double>(cached) / static_cast<double>(all));
  plan.expert_bytes += cached;
  plan.cache_bytes = room - cached;
  // A long chunk pays only if a layer's experts stay on the GPU for all of it.
  constexpr Size longest_chunk = 32'768;
  for (Size tokens = 2 * plan.chunk;
       offer.chunk == 0 && tokens <= longest_chunk && plan.long_chunk < context &&
       2 * tokens * residual_bytes + largest_layer <= cached + share.room.spare_bytes;
       tokens *= 2) {
    plan.long_chunk = tokens;
  }
  const Size borrowed = carry_bytes(plan, residual_bytes);
  plan.lent_bytes =
      std::clamp<Size>(std::min(for_longest, room - borrowed) - plan.cache_bytes, 0, cached);
}

// Of MLA's joint up-projection, which the GPU also holds transposed.
HeadBlocks key_blocks(const ModelConfig& config, const WeightRegistry::Item& item) {
  const AttentionConfig& attention = config.attention;
  return {item.weight, attention.heads, 0,
          item.weight.rows / attention.heads - attention.value_width};
}

}  // namespace

GpuShare share_with_gpu(const Transformer& model, const Placement& placement,
                        const GpuOffer& offer) {
  const ModelConfig& config = model.config();
  GpuShare share;
  share.layers = expert_layers(model, placement);
  share.lender = offer.lender;
  GpuPlan& plan = share.plan;
  plan.memory_bytes = offer.memory;
  Size looked_up = 0;
  for (const WeightRegistry::Item& item : model.registry().weights) {
    if (!model.registry().is_matrix(item.weight) || !placement.holds(item.id)) continue;
    plan.experts += item.id.role == Role::expert_gate ? 1 : 0;
    if (item.id.expert >= 0 || model.looks_up(item.id)) {
      (item.id.expert >= 0 ? plan.host_bytes : looked_up) += item.weight.bytes();
    } else if (offer.lender == nullptr || offer.lender->find(item.weight) == nullptr) {
      plan.dense_bytes += cuda::matrix_bytes(item.weight);
      share.weights.push_back(&item);
    }
    if (item.id.role == Role::key_value_up && item.id.part == WeightPart::whole) {
      plan.dense_bytes += cuda::matrix_bytes(
          cuda::transposed_shape(key_blocks(config, item), model.precision()).weight);
    }
  }
  Size left = offer.memory - plan.dense_bytes - gpu_scratch_bytes - gpu_slack_bytes;
  plan.long_chunk = offer.chunk > 0 ? offer.chunk : default_chunk(config, true, left);
  plan.chunk = std::min(plan.long_chunk, offer.rules.longest_pass);
  plan.long_chunk = std::clamp(config.context, plan.chunk, plan.long_chunk);
  // A dense network has its gate, its up projection, and the copy that is multiplied.
  const Size hidden = std::max(config.feed_forward.dense_width, config.feed_forward.shared_width);
  const Size activations =
      std::min(plan.chunk, config.context) * (token_bytes(config) + 10 * hidden);
  share.stack_bytes = gpu_scratch_bytes + activations;
  plan.working_bytes = share.stack_bytes + gpu_slack_bytes;
  left -= activations;
  const Size residual_bytes = model.carry_shapes(0).token_bytes();
  const Size borrowed = carry_bytes(plan, residual_bytes);
  plan.fits = left > borrowed;
  if (!plan.fits) plan.working_bytes += borrowed;
  if (!plan.fits) plan.host_bytes += looked_up;
  if (!plan.fits) return share;

  // Later sequences, and pages that are copied or were cut from a block's end, need some more.
  const Size longest =
      expected_cache_bytes(placement.held(model.registry().cache_streams), config.context);
  const Size for_longest = longest + longest / 8 + first_cache_bytes;
  // Fixed experts leave the longest context up to half of the room.
  const Size for_fixed = left - borrowed - std::min(for_longest, (left - borrowed) / 2);
  const bool holds_all = fix_experts(share, for_fixed, 0, offer.rules.most_experts);
  if (holds_all) {
    plan.working_bytes += borrowed;
    plan.cache_bytes = left - borrowed - plan.expert_bytes;
  } else {
    // If that lets the host hold the rest, it need not hold some experts.
    if (offer.host_memory > 0)
      fix_experts(share, for_fixed, room_for_copies(offer.host_memory), offer.rules.most_experts);
    add_expert_cache(share, offer, left, residual_bytes, config.context, for_longest);
  }
  plan.host_bytes += looked_up;

  // It spares a step only one row of traffic, so it takes only what no context needs.
  const auto& all = model.registry().weights;
  const WeightRegistry::Item& embedding =
      *std::ranges::find(all, Role::embedding, [](const auto& item) { return item.id.role; });
  if (holds_all && model.looks_up(embedding.id) && config.positions == AddedPositions::none &&
      placement.holds(embedding.id) &&
      cuda::matrix_bytes(embedding.weight) <= plan.cache_bytes - for_longest) {
    plan.host_bytes -= embedding.weight.bytes();
    plan.dense_bytes += cuda::matrix_bytes(embedding.weight);
    plan.cache_bytes -= cuda::matrix_bytes(embedding.weight);
    share.weights.push_back(&embedding);
  }
  return share;
}

void load_gpu(const Transformer& model, const GpuShare& share, CudaBackend& gpu,
              const ProgressCallback& progress) {
  const GpuPlan& plan = share.plan;
  if (!plan.fits) {
    fail(
        "{} has too little memory: {:.2f} GB may be used, but the model's dense weights take "
        "{:.2f} "
        "GB, and chunks of {} tokens {:.2f} GB more. Use a smaller chunk, a smaller quantization, "
        "or device 'cpu'",
        gpu.device().facts().name, plan.memory_bytes / 1e9, plan.dense_bytes / 1e9, plan.long_chunk,
        plan.working_bytes / 1e9);
  }
  if (model.config().vocabulary > cuda::most_sampled) {
    fail("the vocabulary has {} tokens, and on a GPU at most {}: use device 'cpu'",
         model.config().vocabulary, cuda::most_sampled);
  }
  if (share.lender != nullptr) gpu.weights().borrow(*share.lender);
  gpu.weights().reserve(plan.dense_bytes);
  gpu.memory(Lifetime::scope).reserve(share.stack_bytes);
  Progress loading{"loading the GPU", Progress::Unit::bytes, 0, 0};
  for (const WeightRegistry::Item* item : share.weights) loading.total += item->weight.bytes();
  for (const auto& [experts, fixed, is_last] : share.layers)
    loading.total += fixed * stored_bytes(experts[0]);
  const auto let_go = [&](const Weight& weight, bool discards) {
    if (discards && share.lender == nullptr)
      discard_pages(weight.data, weight.rows * weight.row_bytes());
    loading.done += weight.bytes();
    progress(loading);
  };
  for (const WeightRegistry::Item* item : share.weights) {
    const auto& [id, weight] = *item;
    gpu.weights().keep_matrix(weight);
    const bool is_whole = id.part == WeightPart::whole;
    if (id.role == Role::key_value_up && is_whole)
      gpu.weights().transposed(key_blocks(model.config(), *item));
    // The host still looks tokens up where positions are added, and transposes adapters when they
    // run.
    let_go(weight, id.role != Role::embedding && is_whole);
  }
  for (const auto& [experts, fixed, is_last] : share.layers) {
    gpu.experts().add_layer(experts, fixed, is_last,
                            [&](const Weight& weight) { let_go(weight, true); });
  }
  gpu.experts().set_room(share.room);
  for (const Tensor& vector : model.registry().vectors) gpu.weights().keep_vector(vector);
  for (const auto& [id, weight] : model.registry().weights) {
    if (id.role == Role::router_table && weight.data != nullptr) gpu.weights().keep_table(weight);
  }
}

}  // namespace kogia
