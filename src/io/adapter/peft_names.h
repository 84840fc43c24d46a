#pragma once

// Where PEFT's files keep the LoRA matrices of a model's weights.

#include <string>

#include "io/config/model_config.h"
#include "io/weight_source.h"

namespace kogia {

inline constexpr const char* adapter_config_file = "adapter_config.json";
inline constexpr const char* adapter_weights_file = "adapter_model.safetensors";

// Whether transformers has it as a linear layer or as experts, on which kogia can run an adapter.
bool takes_adapter(const WeightId& id, const ModelConfig& config);

// The path of its module in transformers, such as model.layers.0.self_attn.q_proj.
std::string module_path(const WeightId& id, const ModelConfig& config);
// Of id.part.
std::string adapter_tensor_name(const WeightId& id, const ModelConfig& config);

// An adapter is for a matrix as checkpoints have it. GGUF splits kv_b, and reorders the rows of
// queries and keys whose RoPE pairs are half-split.
struct CheckpointMatrix {
  CheckpointMatrix(const WeightId& wanted, Size wanted_rows, Size wanted_cols,
                   const ModelConfig& config);

  // The row of PEFT's B that goes with that row of the model's.
  [[nodiscard]] Size stored_row(Size row) const;
  [[nodiscard]] LowRank low_rank(const Weight& a, const Weight& b, float scale) const {
    return {a, b, scale, heads, first};
  }

  WeightId id;
  Size rows, cols;
  Size heads = 0;  // these two are LowRank's
  Size first = 0;
  Size reordered_head = 0;  // its width
  Size reordered_rows = 0;  // the last ones of each head
};

}  // namespace kogia
