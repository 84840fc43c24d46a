#include "convert/gguf/architectures/describer.h"
#include "io/config/own_config.h"
#include "io/gguf/gguf_config.h"

namespace kogia {

void describe_deepseek2(GgufDescriber& out) {
  const ModelConfig& config = out.config;
  const AttentionConfig& attention = config.attention;
  const Rope& rope = config.layers[0].rope;
  // Both llama.cpp and ik_llama.cpp load kv_b whole. It is quicker in two parts, which the one
  // needs for deepseek32, and the other takes only at the releases' widths.
  const bool indexed = config.layers[0].indexed;
  out.result.split_up =
      indexed || (attention.latent_rank == 512 && rope.width() == 64 && attention.heads % 4 == 0);
  if (out.result.split_up) {
    out.heads(1, attention.latent_rank + rope.width(), attention.latent_rank);
    out.count("attention.key_length_mla", attention.head_width);
    out.count("attention.value_length_mla", attention.value_width);
  } else {
    out.heads(attention.heads, attention.head_width, attention.value_width);
  }
  out.count("attention.q_lora_rank", attention.query_rank);
  // At V2-Lite's depth, and one less, llama.cpp looks for no query latent.
  const Size layers = std::ssize(config.layers);
  out.remark_if(attention.query_rank > 0 && !indexed && (layers == 26 || layers == 27),
                "q_lora_rank");
  out.count("attention.kv_lora_rank", attention.latent_rank);
  out.require(attention.inner_norm_epsilon == 1e-6F, "rms_norm_eps", "norms its latents with 1e-6");
  out.remark_if(config.norm_epsilon != attention.inner_norm_epsilon, "rms_norm_eps");
  out.remark_if(attention.input_bias, "attention_bias");

  RopeSettings settings = RopeSettings::of_config(out.json, out.origin, config.context);
  if (config.family == own_family) settings.mscale_all_dim = 0;  // it leaves the scores alone
  out.require(settings.type == "yarn" || settings.mscale_all_dim == 0, "mscale_all_dim",
              "has it only with YaRN");
  if (!rope.interleaved) out.header.flag(gguf_pairing_key, false);
  out.number("rope.freq_base", settings.theta);
  out.scaling(settings, rope, 1);
  if (settings.type == "yarn")
    out.number("rope.scaling.yarn_log_multiplier", 0.1 * settings.mscale_all_dim);

  out.count("leading_dense_block_count",
            out.leading(FeedForwardKind::dense, "has its dense layers first, and no hashed ones"));
  out.count("feed_forward_length", std::max<Size>(config.feed_forward.dense_width, 1));
  const RouterConfig& router = config.router;
  const FeedForwardConfig& feed_forward = config.feed_forward;
  out.result.adds_shared_expert =
      router.experts > 0 && feed_forward.shared_width == 0 && !feed_forward.bias;
  out.experts();
  // llama.cpp aborts unless there are fewer groups than experts, or none. Silence could mean a
  // release's groups.
  out.count("expert_group_count", router.groups > 1 ? router.groups : 0);
  out.count("expert_group_used_count", router.groups > 1 ? router.chosen_groups : 0);
  out.remark_if(router.groups > 1 && router.group_best == 1, "topk_method");
  if (indexed) out.indexer();
  // Of the models of deepseek2, llama.cpp's converter keeps only GLM's MTP module.
  out.result.holds_drafters = indexed || config.family == "glm4_moe_lite";
}

}  // namespace kogia
