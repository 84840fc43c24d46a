#include "io/gguf/gguf_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>

#include "io/spare_tensors.h"

namespace kogia {
namespace {

enum class GgufScope : std::uint8_t { all, v4, top, block };

// A final dot stands for `.weight` or `.bias`. A role's first row that applies is the one to write.
struct GgufName {
  Role role;
  std::string_view text;
  GgufScope scope = GgufScope::all;
};

constexpr GgufName gguf_names[] = {
    {Role::embedding, "token_embd."},
    {Role::final_norm, "output_norm.", GgufScope::top},
    {Role::final_norm, "nextn.shared_head_norm.", GgufScope::block},
    {Role::head, "output."},
    {Role::head_mix, "output_hc_fn.", GgufScope::top},
    {Role::head_mix_base, "output_hc_base.", GgufScope::top},
    {Role::head_mix_scale, "output_hc_scale.", GgufScope::top},
    {Role::attention_norm, "attn_norm."},
    {Role::attention_mix, "hc_attn_fn."},
    {Role::attention_mix_base, "hc_attn_base."},
    {Role::attention_mix_scale, "hc_attn_scale."},
    {Role::feed_forward_norm, "ffn_norm."},
    {Role::feed_forward_mix, "hc_ffn_fn."},
    {Role::feed_forward_mix_base, "hc_ffn_base."},
    {Role::feed_forward_mix_scale, "hc_ffn_scale."},
    {Role::query, "attn_q."},
    {Role::query_down, "attn_q_a."},
    {Role::query_norm, "attn_q_a_norm."},
    {Role::query_up, "attn_q_b."},
    {Role::key, "attn_k."},
    {Role::value, "attn_v."},
    {Role::query_head_norm, "attn_q_norm."},
    {Role::key_head_norm, "attn_k_norm."},
    {Role::key_value_down, "attn_kv.", GgufScope::v4},
    {Role::key_value_down, "attn_kv_a_mqa."},
    {Role::key_value_norm, "attn_kv_a_norm."},
    {Role::key_value_up, "attn_kv_b."},
    {Role::key_up, "attn_k_b."},
    {Role::value_up, "attn_v_b."},
    {Role::sinks, "attn_sinks."},
    {Role::output_down, "attn_output_a."},
    {Role::output, "attn_output_b.", GgufScope::v4},
    {Role::output, "attn_output."},
    {Role::compressor_value, "attn_compressor_kv."},
    {Role::compressor_gate, "attn_compressor_gate."},
    {Role::compressor_position, "attn_compressor_ape."},
    {Role::compressor_norm, "attn_compressor_norm."},
    {Role::indexer_query, "indexer.attn_q_b."},
    {Role::indexer_head_weights, "indexer.proj."},
    {Role::indexer_key, "indexer.attn_k."},
    {Role::indexer_key_norm, "indexer.k_norm."},
    {Role::indexer_compressor_value, "indexer_compressor_kv."},
    {Role::indexer_compressor_gate, "indexer_compressor_gate."},
    {Role::indexer_compressor_position, "indexer_compressor_ape."},
    {Role::indexer_compressor_norm, "indexer_compressor_norm."},
    {Role::dense_gate, "ffn_gate."},
    {Role::dense_up, "ffn_up."},
    {Role::dense_down, "ffn_down."},
    {Role::router, "ffn_gate_inp."},
    {Role::router_bias, "exp_probs_b.bias"},
    {Role::router_table, "ffn_gate_tid2eid."},
    {Role::expert_gate, "ffn_gate_exps."},
    {Role::expert_up, "ffn_up_exps."},
    {Role::expert_down, "ffn_down_exps."},
    {Role::shared_gate, "ffn_gate_shexp."},
    {Role::shared_up, "ffn_up_shexp."},
    {Role::shared_down, "ffn_down_shexp."},
    {Role::drafter_embedding_norm, "nextn.enorm."},
    {Role::drafter_state_norm, "nextn.hnorm."},
    {Role::drafter_joint, "nextn.eh_proj."},
    {Role::engram_table, "per_layer_token_embd.", GgufScope::top},
    {Role::engram_key_value, "engram_kv."},
    {Role::engram_query_weight, "engram_gate."},
    {Role::dspark_taps, "fc."},
    {Role::dspark_taps_norm, "enc.output_norm."},
    {Role::markov_embedding, "markov_w1."},
    {Role::markov_head, "markov_w2."},
    {Role::confidence, "conf_proj."},
    // Early forks.
    {Role::engram_table, "engram_embd.", GgufScope::block},
    {Role::head_mix, "hc_head_fn.", GgufScope::top},
    {Role::head_mix_base, "hc_head_base.", GgufScope::top},
    {Role::head_mix_scale, "hc_head_scale.", GgufScope::top},
    {Role::key_value_down, "attn_kv_latent.", GgufScope::v4},
    {Role::compressor_value, "attn_compress_kv."},
    {Role::compressor_gate, "attn_compress_gate."},
    {Role::compressor_position, "attn_compress_ape."},
    {Role::compressor_norm, "attn_compress_norm."},
    {Role::indexer_compressor_value, "indexer.compress_kv."},
    {Role::indexer_compressor_gate, "indexer.compress_gate."},
    {Role::indexer_compressor_position, "indexer.compress_ape."},
    {Role::indexer_compressor_norm, "indexer.compress_norm."},
    {Role::router_bias, "exp_probs_b."},
};

}  // namespace

std::vector<std::string> gguf_spellings(const WeightId& id, const ModelConfig& config) {
  const GgufScope place = id.layer < 0 ? GgufScope::top : GgufScope::block;
  const bool v4 = config.hyper.streams > 0;
  std::vector<std::string> names;
  for (const auto& [role, text, scope] : gguf_names) {
    const bool applies =
        scope == GgufScope::all || scope == place || (scope == GgufScope::v4 && v4);
    if (role != id.role || !applies) continue;
    std::string& name = names.emplace_back(id.layer < 0 ? "" : fmt::format("blk.{}.", id.layer));
    name += text;
    if (text.back() != '.') continue;
    name += id.bias ? "bias" : "weight";
    if (!id.bias) names.push_back(name.substr(0, name.rfind('.')));
  }
  return names;
}

std::string gguf_tensor_name(const WeightId& id, const ModelConfig& config) {
  const std::vector<std::string> names = gguf_spellings(id, config);
  return names.empty() ? "" : names[0];
}

bool names_engram_table(std::string_view name) {
  const WeightId id{Role::engram_table, layer_in_name(name)};
  return std::ranges::count(gguf_spellings(id, {}), name) > 0;
}

WeightId in_dflash_file(WeightId id, Size layers) {
  using enum Role;
  const bool at_top = id.role == final_norm || is_head_mixer(id.role) || id.role == dspark_taps ||
                      id.role == dspark_taps_norm || id.role == markov_embedding ||
                      id.role == markov_head || id.role == confidence;
  id.layer = at_top ? -1 : id.layer - layers;
  return id;
}

std::string gguf_fused_experts_name(Size layer) {
  return fmt::format("blk.{}.ffn_gate_up_exps.weight", layer);
}

std::string gguf_fused_attention_name(Size layer, bool bias) {
  return fmt::format("blk.{}.attn_qkv.{}", layer, bias ? "bias" : "weight");
}

}  // namespace kogia
