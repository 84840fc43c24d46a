// llama, qwen2 and qwen3.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "io/gguf/architectures/architectures.h"
#include "io/gguf/gguf_names.h"

namespace kogia {
namespace {

// YaRN scales cos and sin by μ. llama.cpp multiplies that by attn_factor. Its converter puts both
// config.json's attention_factor, which replaces μ, and its attn_factor under yarn_attn_factor.
void carry_yarn_amplitude(GgufKeys& keys) {
  const auto number = [&](std::string_view key, double fallback) {
    return keys(key).number(key, {0, 1e9}, fallback);
  };
  const double factor = number("rope.scaling.factor", 1);
  const double usual = 1 + 0.1 * std::log(std::max(factor, 1.0));
  double amplitude = number("rope.scaling.yarn_attn_factor", usual);
  // R1-0528-Qwen3-8B's is an attn_factor, chosen to cancel μ.
  if (keys.architecture() == "qwen3" && std::abs(amplitude * usual - 1) < 1e-6) amplitude = 1;
  amplitude *= number("rope.scaling.attn_factor", 1);
  if (amplitude != usual) {
    keys.set("rope_scaling.attention_factor", amplitude, "rope.scaling.attn_factor");
  }
}

// Returns whether some layers have a window.
bool carry_grouped(GgufKeys& keys, const PresentWeights& present) {
  carry_common(keys, present);
  keys.set("model_type", keys.architecture());
  keys.expect("expert_count", 0);  // Mixtral is `llama` too
  keys.pass_over("expert_");
  keys.copy("feed_forward_length", "intermediate_size");
  keys.copy("attention.head_count_kv", "num_key_value_heads", keys.value("attention.head_count"));
  const Json heads = keys.value("attention.head_count");
  const Size share = keys.integer("embedding_length", {1, most_width}) /
                     (heads.is_number_integer() ? std::max<Size>(heads.get<Size>(), 1) : 1);
  const Size head_width = keys.integer("attention.key_length", {2, most_head_width}, share);
  keys.set("head_dim", head_width, "attention.key_length");
  keys.expect("attention.value_length", head_width);
  keys.expect("rope.dimension_count", head_width);
  if (carry_rope_scaling(keys)) carry_yarn_amplitude(keys);

  const Size window = keys.integer("attention.sliding_window", {0, most_context}, 0);
  keys("attention.sliding_window_pattern");
  if (window == 0 || window >= keys.integer("context_length", {1, most_context})) return false;
  keys.copy("attention.sliding_window", "sliding_window");
  return true;
}

void apply_rope_divisors(GgufParts& parts, ModelConfig& config) {
  const auto found = parts.tensors.find(gguf_rope_divisors_name);
  if (found == parts.tensors.end()) return;
  GgufParts::Entry& divisors = found->second;
  divisors.used = true;
  const Size pairs = config.attention.head_width / 2;
  if (divisors.format != Format::f32 || divisors.shape != std::vector{pairs}) {
    parts.refuse(divisors, fmt::format("must be F32 of shape [{}]", pairs));
  }
  if (divisors.bytes.empty()) return;  // only its file's header is here
  for (Size i = 0; i < pairs; ++i) {
    const float divisor = decode_value(Format::f32, divisors.bytes.data(), i);
    if (!std::isnormal(divisor) || divisor < 0) {
      parts.refuse(divisors, fmt::format("holds {}, but must hold positive numbers", divisor));
    }
    for (LayerConfig& layer : config.layers) layer.rope.frequencies[i] /= divisor;
    for (LayerConfig& layer : config.drafters) layer.rope.frequencies[i] /= divisor;
  }
}

}  // namespace

ModelConfig read_gguf_llama(GgufKeys& keys, const PresentWeights& present) {
  carry_grouped(keys, present);
  ModelConfig config = keys.translate();
  // The converter orders each head's query and key rows so that neighbours pair.
  for (std::vector<LayerConfig>* layers : {&config.layers, &config.drafters}) {
    for (LayerConfig& layer : *layers) layer.rope.interleaved = true;
  }
  apply_rope_divisors(present.parts, config);
  return config;
}

ModelConfig read_gguf_qwen(GgufKeys& keys, const PresentWeights& present) {
  if (carry_grouped(keys, present)) {
    keys.copy_kinds("attention.sliding_window_pattern", present.layers, "layer_types",
                    {"full_attention", "sliding_attention"});
    keys.set("use_sliding_window", true);
  }
  return keys.translate();
}

}  // namespace kogia
