#include "io/adapter/peft_names.h"

#include <algorithm>
#include <array>

#include "io/config/own_config.h"
#include "io/safetensors/tensor_names.h"

namespace kogia {

bool takes_adapter(const WeightId& id, const ModelConfig& config) {
  using enum Role;
  constexpr std::array linear = {query,
                                 query_down,
                                 query_up,
                                 key,
                                 value,
                                 key_value_down,
                                 key_value_up,
                                 key_up,
                                 value_up,
                                 output,
                                 compressor_value,
                                 compressor_gate,
                                 indexer_query,
                                 indexer_head_weights,
                                 indexer_key,
                                 indexer_compressor_value,
                                 indexer_compressor_gate,
                                 dense_gate,
                                 dense_up,
                                 dense_down,
                                 expert_gate,
                                 expert_up,
                                 expert_down,
                                 shared_gate,
                                 shared_up,
                                 shared_down,
                                 head};
  return !id.bias && id.layer < std::ssize(config.layers) &&
         std::ranges::count(linear, id.role) > 0;
}

std::string module_path(const WeightId& id, const ModelConfig& config) {
  const std::vector<Layout> layouts = known_layouts(config);
  const Layout& in_memory = config.family == "deepseek_v4" ? Layout::v4_modules : layouts[0];
  return module_of(tensor_name(in_memory, id));
}

std::string adapter_tensor_name(const WeightId& id, const ModelConfig& config) {
  return "base_model.model." + module_path(id, config) +
         (id.part == WeightPart::lora_a ? ".lora_A.weight" : ".lora_B.weight");
}

CheckpointMatrix::CheckpointMatrix(const WeightId& wanted, Size wanted_rows, Size wanted_cols,
                                   const ModelConfig& config)
    : id(wanted), rows(wanted_rows), cols(wanted_cols) {
  const AttentionConfig& attention = config.attention;
  if (id.role == Role::key_up || id.role == Role::value_up) {
    const Size content = attention.head_width - config.layer(id.layer).rope.width();
    heads = attention.heads;
    first = id.role == Role::value_up ? content : 0;
    id.role = Role::key_value_up;
    rows = heads * (content + attention.value_width);
    cols = attention.latent_rank;
  } else if (attention.was_half_split && (id.role == Role::query || id.role == Role::query_up ||
                                          id.role == Role::key_value_down)) {
    reordered_head = id.role == Role::key_value_down ? rows : attention.head_width;
    reordered_rows = config.layer(id.layer).rope.width();
  } else if (id.role == Role::query || id.role == Role::key) {
    const LayerConfig& layer = config.layer(id.layer);
    if (layer.attention == AttentionKind::grouped && layer.rope.interleaved &&
        config.family != own_family) {
      reordered_head = reordered_rows = attention.head_width;
    }
  }
}

Size CheckpointMatrix::stored_row(Size row) const {
  if (reordered_head == 0) return row;
  const Size own = row % reordered_head - (reordered_head - reordered_rows);
  return own < 0 ? row : row - own + own % 2 * (reordered_rows / 2) + own / 2;
}

}  // namespace kogia
