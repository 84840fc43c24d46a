#include "train/recipe/conflicts.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/config/config_limits.h"

namespace kogia {
namespace {

using enum Attention;

template <class... Args>
Conflict conflict(std::string_view key, fmt::format_string<Args...> problem, Args&&... args) {
  return {key, fmt::format(problem, std::forward<Args>(args)...)};
}

std::optional<Conflict> in_rotation(const ModelRecipe& model) {
  const AttentionRecipe& attention = model.attention;
  if (model.uses({mha, gqa, mqa}) && attention.head_width % 2 != 0) {
    return conflict("attention.head_width", "must be even: RoPE turns pairs");
  }
  if (!model.uses({mla, dsa}) && !model.has_compressed_attention()) return {};
  if (attention.rope_width % 2 != 0) {
    return conflict("attention.rope_width", "must be even: RoPE turns pairs");
  }
  const bool latent = model.uses({mla, dsa});
  if (attention.rope_width + (latent ? 1 : 0) > attention.head_width) {
    return conflict("attention.rope_width", "must be {} attention.head_width, {}",
                    latent ? "less than" : "at most", attention.head_width);
  }
  if (model.has_indexer() && model.indexer.head_width < attention.rope_width) {
    return conflict("indexer.head_width", "must be at least attention.rope_width, {}",
                    attention.rope_width);
  }
  return {};
}

std::optional<Conflict> in_attention(const ModelRecipe& model) {
  const AttentionRecipe& attention = model.attention;
  if (std::ssize(attention.kinds) > model.layers) {
    return conflict("attention.kind",
                    "is only the start of its {} kinds: list no more than model.layers, {}",
                    attention.kinds.size(), model.layers);
  }
  if (model.uses({gqa}) && attention.heads % attention.kv_heads != 0) {
    return conflict("attention.kv_heads", "must divide attention.heads, {}", attention.heads);
  }
  if ((model.uses({dsa}) || model.has_compressed_attention()) && attention.query_rank == 0) {
    return conflict("attention.query_rank", "cannot be 0 with dsa, window, csa or hca layers");
  }
  const Size all_heads = attention.heads * attention.head_width;
  if (model.has_compressed_attention() && all_heads % attention.output_groups != 0) {
    return conflict("attention.output_groups", "must divide heads × head_width, {}", all_heads);
  }
  return model.rotary() ? in_rotation(model) : std::nullopt;
}

std::optional<Conflict> in_experts(const ModelRecipe& model) {
  const FeedForwardRecipe& feed_forward = model.feed_forward;
  if (feed_forward.chosen > feed_forward.experts) {
    return conflict("feed_forward.chosen", "must be at most feed_forward.experts, {}",
                    feed_forward.experts);
  }
  if (feed_forward.experts * model.layers > most_experts_in_all) {
    return conflict("feed_forward.experts", "must be at most {} with {} layers",
                    most_experts_in_all / model.layers, model.layers);
  }
  if (feed_forward.shared * feed_forward.expert_width > most_hidden) {
    return conflict("feed_forward.shared", "must be at most {} with experts this wide",
                    most_hidden / feed_forward.expert_width);
  }
  if (feed_forward.dense_layers + feed_forward.hash_layers > model.layers) {
    return conflict("feed_forward.hash_layers", "must be at most the {} layers that have experts",
                    model.layers - feed_forward.dense_layers);
  }
  return {};
}

std::optional<Conflict> in_v41(const ModelRecipe& model) {
  const std::vector<Attention>& kinds = model.attention.kinds;
  const FeedForwardRecipe& feed_forward = model.feed_forward;
  const auto needs = [](std::string_view key, std::string_view value) {
    return conflict(key, "must be {} with V4.1's layers", value);
  };
  if (model.uses({mha, gqa, mqa, mla, dsa, csa, hca}))
    return conflict("attention.kind", "can mix csa2, reindex and reuse only with window");
  if (*std::ranges::find_if(kinds, [](Attention kind) { return kind != window; }) != csa2)
    return conflict("attention.kind", "needs a csa2 layer before any reindex or reuse layer");
  if (model.residual != ResidualKind::mhc) return needs("model.residual", "mhc");
  if (!model.rotary()) return needs("model.positions", "rope or yarn");
  if (feed_forward.kind != FeedForward::experts) return needs("feed_forward.kind", "experts");
  if (feed_forward.dense_layers > 0) return needs("feed_forward.dense_layers", "0");
  if (feed_forward.hash_layers > 0) return needs("feed_forward.hash_layers", "0");
  if (feed_forward.shared != 1) return needs("feed_forward.shared", "1");
  if (model.engram.layer >= model.layers)
    return conflict("engram.layer", "must be less than model.layers, {}", model.layers);
  if (const Size most = most_selected / model.indexer.candidate_block;
      model.indexer.candidate_blocks > most)
    return conflict("indexer.candidate_blocks", "must be at most {} with blocks this long", most);
  return {};
}

std::optional<Conflict> in_training(const Recipe& recipe) {
  const TrainingRecipe& training = recipe.training;
  constexpr double whole = 1 + 1e-9;  // decimal fractions are rounded
  constexpr Size most_step_tokens = 1 << 28;
  if (training.sequence_length > recipe.model.context) {
    return conflict("training.sequence_length", "must be at most model.context, {}",
                    recipe.model.context);
  }
  if (training.batch * training.sequence_length > most_step_tokens) {
    return conflict("training.batch", "must be at most {} with sequences this long",
                    most_step_tokens / training.sequence_length);
  }
  if (recipe.model.has_indexer() && training.indexer_dense + training.indexer_warm_up > whole) {
    return conflict("indexer.warm_up", "and indexer.dense, {}, must add up to at most 1",
                    training.indexer_dense);
  }
  if (recipe.finetune.method == Method::grpo) {
    if (recipe.finetune.rollout.answers < 2)
      return conflict("rollout.answers", "must be at least 2, as GRPO compares them");
    if (recipe.finetune.grpo.updates > training.batch)
      return conflict("grpo.updates", "must be at most training.batch, {}", training.batch);
  }
  if (recipe.optimizer.warm_up + recipe.optimizer.decay > whole) {
    return conflict("optimizer.warm_up", "and optimizer.decay, {}, must add up to at most 1",
                    recipe.optimizer.decay);
  }
  return {};
}

}  // namespace

std::optional<Conflict> find_conflict(const Recipe& recipe) {
  std::optional<Conflict> found = in_attention(recipe.model);
  if (!found && recipe.model.is_v41()) found = in_v41(recipe.model);
  if (!found && recipe.model.has_experts()) found = in_experts(recipe.model);
  return found ? found : in_training(recipe);
}

}  // namespace kogia
