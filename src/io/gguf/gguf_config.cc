#include "io/gguf/gguf_config.h"

#include <algorithm>

#include "base/fail.h"
#include "io/gguf/architectures/architectures.h"
#include "io/gguf/gguf_names.h"

namespace kogia {
namespace {

// block_count may or may not count the drafters, whether or not their tensors are there.
Size count_gguf_layers(GgufKeys& keys, const PresentWeights& present) {
  const Size blocks = keys.integer("block_count", {1, most_layers});
  const Size first = blocks - keys.integer("nextn_predict_layers", {0, most_drafters}, 0);
  const bool counted = first > 0 && (present.has({Role::drafter_joint, first}) ||
                                     !present.has({Role::attention_norm, first}));
  return counted ? first : blocks;
}

struct GgufArchitecture {
  std::string_view name;
  ModelConfig (*read)(GgufKeys&, const PresentWeights&);
};

constexpr GgufArchitecture gguf_architectures[] = {
    {"llama", read_gguf_llama},
    {"qwen2", read_gguf_qwen},
    {"qwen3", read_gguf_qwen},
    {"deepseek2", read_gguf_deepseek2},
    {"deepseek32", read_gguf_deepseek32},
    {"deepseek4", read_gguf_deepseek4},
    {"deepseek41", read_gguf_deepseek41},
    {"glm-dsa", read_gguf_glm_dsa},
    {"dflash", read_gguf_dflash},
};

const GgufArchitecture& architecture_in(const Json& settings, std::string_view origin) {
  const ConfigKeys keys(settings, origin);
  static_cast<void>(keys.word("general.type", {"model"}, "model"));
  constexpr std::string_view key = "general.architecture";
  std::string known;
  for (const GgufArchitecture& architecture : gguf_architectures) {
    if (architecture.name == keys.label(key)) return architecture;
    known.append(known.empty() ? "" : ", ").append(architecture.name);
  }
  keys.refuse(key, "kogia supports only " + known);
}

}  // namespace

ModelConfig read_gguf_config(GgufParts& parts) {
  const Json settings = gguf_settings(parts.metadata);
  const GgufArchitecture& architecture = architecture_in(settings, parts.paths[0]);
  GgufKeys keys(settings, architecture.name, parts.paths[0]);
  PresentWeights present{parts};
  present.layers = count_gguf_layers(keys, present);
  ModelConfig config = architecture.read(keys, present);

  const auto has_bias = [&](Role role) { return present.in_any_layer(role, true); };
  AttentionConfig& attention = config.attention;
  attention.input_bias = has_bias(Role::key) || has_bias(Role::key_value_down) ||
                         parts.find(gguf_fused_attention_name(0, true)) != nullptr;
  attention.output_bias = has_bias(Role::output);
  attention.split_up = present.has({Role::key_up, 0}) && present.has({Role::value_up, 0});
  attention.was_half_split = architecture.name == "deepseek2" &&
                             !ConfigKeys(settings, parts.paths[0]).flag(gguf_pairing_key, true);
  if (attention.was_half_split) config.family = "deepseek_v3";  // V2 has no such setting
  config.feed_forward.bias = has_bias(Role::dense_up) || has_bias(Role::shared_up);
  return config;
}

}  // namespace kogia
