#include "convert/config_writer.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/parse_double.h"
#include "convert/rope_settings.h"
#include "io/families/v41_nesting.h"

namespace kogia {
namespace {

Size count_layers(const ModelConfig& model, FeedForwardKind kind) {
  return std::count_if(model.layers.begin(), model.layers.end(),
                       [&](const LayerConfig& layer) { return layer.feed_forward == kind; });
}

void write_grouped(const ModelConfig& model, Json& config) {
  config["num_key_value_heads"] = model.layers[0].kv_heads;
  config["head_dim"] = model.attention.head_width;
  config["intermediate_size"] = model.feed_forward.dense_width;
  if (model.family == "llama") return;
  for (const LayerConfig& layer : model.layers) {
    config["layer_types"].push_back(layer.window > 0 ? "sliding_attention" : "full_attention");
    if (layer.window == 0) continue;
    config["use_sliding_window"] = true;
    config["sliding_window"] = layer.window;
  }
}

void write_latent(const ModelConfig& model, Json& config) {
  const AttentionConfig& attention = model.attention;
  config["num_key_value_heads"] = attention.heads;
  config["kv_lora_rank"] = attention.latent_rank;
  config["qk_nope_head_dim"] = attention.head_width - model.layers[0].rope.width();
  config["v_head_dim"] = attention.value_width;
  config["intermediate_size"] = model.feed_forward.dense_width;
  config["first_k_dense_replace"] = count_layers(model, FeedForwardKind::dense);
  config["n_group"] = model.router.groups;
  config["topk_group"] = model.router.chosen_groups;
  if (attention.was_half_split) config["rope_interleave"] = false;
  if (model.family != "glm_moe_dsa") return;
  config["rope_interleave"] = config["indexer_rope_interleave"] = true;
  for (const LayerConfig& layer : model.layers) {
    config["indexer_types"].push_back(layer.shares_choice ? "shared" : "full");
    config["mlp_layer_types"].push_back(layer.feed_forward == FeedForwardKind::dense ? "dense"
                                                                                     : "sparse");
  }
}

void write_v4_layers(const ModelConfig& model, Json& config) {
  std::map<std::string, Size> rates = {{"compressed_sparse_attention", 4}};
  for (const LayerConfig& layer : model.layers) {
    const char* const kind = layer.compress_ratio == 0 ? "sliding_attention"
                             : layer.indexed           ? "compressed_sparse_attention"
                                                       : "heavily_compressed_attention";
    config["layer_types"].push_back(kind);
    if (layer.compress_ratio == 0) continue;
    if (rates.try_emplace(kind, layer.compress_ratio).first->second != layer.compress_ratio) {
      fail("config.json cannot describe attention.compress_ratios with two kinds of HCA layers");
    }
  }
  rates.try_emplace("heavily_compressed_attention", 128);
  config["compress_rates"] = rates;
}

void write_v41_layers(const ModelConfig& model, Json& config) {
  for (const char* key : {"kv_source_layer_ids", "index_source_layer_ids", "engram_layer_ids"}) {
    config[key] = Json::array();
  }
  config["candidate_source_layer_id"] = -1;
  for (Size i = 0; i < std::ssize(model.layers); ++i) {
    const LayerConfig& layer = model.layers[i];
    if (layer.indexed && !layer.shares_entries) config["kv_source_layer_ids"].push_back(i);
    if (layer.indexed && !layer.shares_choice) config["index_source_layer_ids"].push_back(i);
    if (layer.candidates == Candidates::finds) {
      config["candidate_source_layer_id"] = i;
      config["candidate_topk_blocks"] = model.indexer.candidate_blocks;
      config["candidate_block_size"] = model.indexer.candidate_block;
    }
    const std::vector<Size>& moduli = layer.engram.moduli;
    if (moduli.empty()) continue;
    config.emplace("engram_vocab_size", moduli[0]);  // the first layer's
    config["engram_layer_ids"].push_back(i);
    config["engram_num_embeddings"].push_back(
        std::accumulate(moduli.begin(), moduli.end(), Size{0}));
  }
  const EngramConfig& engram = model.engram;
  if (engram.heads == 0) return;
  config["engram_max_ngram_size"] = engram.ngram;
  config["engram_n_heads"] = engram.heads;
  config["engram_head_dim"] = engram.head_width;
  config["engram_pad_token_id"] = engram.pad_id;
  config["engram_compressed_vocab_size"] = engram.mapped_vocabulary;
}

void write_dspark(const ModelConfig& model, Json& config) {
  const DsparkConfig& dspark = model.dspark;
  config["dspark_block_size"] = dspark.block;
  config["dspark_noise_token_id"] = dspark.noise_id;
  // V4 names the layers that the residual leaves, and V4.1 those that it enters.
  for (const Size tap : dspark.taps) {
    config["dspark_target_layer_ids"].push_back(model.attention.csa2 ? tap : tap - 1);
  }
  config["dspark_markov_rank"] = dspark.markov_rank;
  config["dspark_n_routed_experts"] = dspark.router.experts;
  config["dspark_num_experts_per_tok"] = dspark.router.chosen;
}

void write_compressed(const ModelConfig& model, Json& config) {
  config["num_key_value_heads"] = 1;
  config["head_dim"] = model.attention.head_width;
  config["o_groups"] = model.attention.output_groups;
  config["o_lora_rank"] = model.attention.output_rank;
  config["sliding_window"] = model.layers[0].window;
  config["hc_mult"] = model.hyper.streams;
  config["hc_sinkhorn_iters"] = model.hyper.sinkhorn_rounds;
  config["hc_eps"] = as_written(model.hyper.epsilon);
  config["num_hash_layers"] = count_layers(model, FeedForwardKind::hashed_experts);
  // To transformers, 0 is a limit.
  config["swiglu_limit"] =
      model.feed_forward.limit > 0 ? as_written(model.feed_forward.limit) : 1e30;
  const bool dspark = model.dspark.block > 0 && !model.drafters.empty();
  if (dspark) write_dspark(model, config);
  if (dspark || model.attention.csa2) {
    for (Size i = 0; i < std::ssize(model.layers) + std::ssize(model.drafters); ++i) {
      config["compress_ratios"].push_back(model.layer(i).compress_ratio);
    }
  }
  (model.attention.csa2 ? write_v41_layers : write_v4_layers)(model, config);
}

// What V2 to V4 share.
void write_deepseek(const ModelConfig& model, Json& config) {
  const Size query_rank = model.attention.query_rank;
  config["q_lora_rank"] = query_rank > 0 ? Json(query_rank) : Json();
  config["qk_rope_head_dim"] = model.layers[0].rope.width();
  config["num_nextn_predict_layers"] = model.drafters.size();
  if (model.indexer.heads > 0) {
    config["index_n_heads"] = model.indexer.heads;
    config["index_head_dim"] = model.indexer.head_width;
    config["index_topk"] = model.indexer.top_k;
  }
  const RouterConfig& router = model.router;
  if (router.experts == 0) return;
  config["n_routed_experts"] = router.experts;
  config["num_experts_per_tok"] = router.chosen;
  config["moe_intermediate_size"] = model.feed_forward.expert_width;
  config["n_shared_experts"] = model.feed_forward.shared_width / model.feed_forward.expert_width;
  config["scoring_func"] = router.score == RouterScore::softmax   ? "softmax"
                           : router.score == RouterScore::sigmoid ? "sigmoid"
                                                                  : "sqrtsoftplus";
  config["topk_method"] = router.biased       ? "noaux_tc"
                          : router.groups > 1 ? "group_limited_greedy"
                                              : "greedy";
  config["norm_topk_prob"] = router.normalised;
  config["routed_scaling_factor"] = as_written(router.scale);
}

void write_rope(const ConversionSource& source, const Json& metadata, Json& config) {
  const ModelConfig& model = source.config();
  const std::string prefix = metadata["general.architecture"].get<std::string>() + '.';
  const std::string origin = source.path().string();
  const Json own = gguf_settings_under(metadata, prefix);
  const ConfigKeys keys(own, origin, prefix);
  RopeSettings settings = RopeSettings::of_gguf(keys, model.context);
  config["rope_theta"] = settings.theta;
  auto scaled = model.layers.begin();
  if (model.hyper.streams > 0) {
    settings.theta = keys.number("attention.compress_rope_freq_base", {0, 1e30}, 160000);
    config["compress_rope_theta"] = settings.theta;
    scaled = std::find_if(scaled, model.layers.end(),
                          [](const LayerConfig& layer) { return layer.compress_ratio > 0; });
    if (scaled == model.layers.end()) return;
  }
  const Json scaling = scaling_for(settings, scaled->rope);
  if (scaling.is_null()) {
    fail("{}: config.json has no rope_scaling that gives the frequencies of rope_freqs.weight",
         origin);
  }
  if (scaling["rope_type"] != "default") config["rope_scaling"] = scaling;
}

}  // namespace

Json checkpoint_config(const ConversionSource& source, const Json& metadata, Format dtype) {
  static const std::map<std::string, std::string> classes = {{"llama", "Llama"},
                                                             {"qwen2", "Qwen2"},
                                                             {"qwen3", "Qwen3"},
                                                             {"deepseek_v2", "DeepseekV2"},
                                                             {"deepseek_v3", "DeepseekV3"},
                                                             {"deepseek_v32", "DeepseekV32"},
                                                             {"deepseek_v4", "DeepseekV4"},
                                                             {"deepseek_v41", "DeepseekV41"},
                                                             {"glm_moe_dsa", "GlmMoeDsa"}};
  const ModelConfig& model = source.config();
  Json config;
  config["model_type"] = model.family;
  config["architectures"].push_back(classes.at(model.family) + "ForCausalLM");
  config["dtype"] = dtype == Format::bf16  ? "bfloat16"
                    : dtype == Format::f16 ? "float16"
                                           : "float32";
  config["vocab_size"] = model.vocabulary;
  config["hidden_size"] = model.width;
  config["num_hidden_layers"] = model.layers.size();
  config["num_attention_heads"] = model.attention.heads;
  config["max_position_embeddings"] = model.context;
  config["rms_norm_eps"] = as_written(model.norm_epsilon);
  config["tie_word_embeddings"] = model.tied_head;
  config["attention_bias"] = model.attention.input_bias;
  config["mlp_bias"] = model.feed_forward.bias;
  config["bos_token_id"] = metadata.value("tokenizer.ggml.bos_token_id", Json());
  config["eos_token_id"] = metadata.value("tokenizer.ggml.eos_token_id", Json());
  write_rope(source, metadata, config);

  const AttentionKind attention = model.layers[0].attention;
  const bool qwen2 = model.family == "qwen2";
  if (model.attention.output_bias != (model.attention.input_bias && !qwen2) ||
      (qwen2 && !model.attention.input_bias) ||
      (model.feed_forward.bias &&
       !is_among(model.family, {"llama", "deepseek_v2", "deepseek_v4", "deepseek_v41"}))) {
    fail("{}: no config.json of {} has this model's set of biases", source.path().string(),
         model.family);
  }
  if (attention == AttentionKind::grouped) {
    write_grouped(model, config);
    return config;
  }
  write_deepseek(model, config);
  (attention == AttentionKind::latent ? write_latent : write_compressed)(model, config);
  return model.attention.csa2 ? under_text_config(std::move(config)) : config;
}

}  // namespace kogia
