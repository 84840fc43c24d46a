#pragma once

// What safetensors checkpoints call each weight.

#include <cstdint>
#include <limits>
#include <string>

#include "io/config/model_config.h"
#include "io/weight_source.h"

namespace kogia {

enum class Layout : std::uint8_t {
  standard,     // Llama, Qwen2 and V2 to V3.2, both as released and as transformers saves them
  v4_released,  // DeepSeek's own names
  v4_saved,     // what save_pretrained writes: mostly the released names, under `model.`
  v4_modules,   // transformers' names in memory, which it writes with save_original_format=False
  own,          // of model_type "kogia": v4_released, and names like its for all other roles
};

// The layout in which a model of this kind is published.
Layout released_layout(const ModelConfig& config);

// Empty for a role that the layout's models do not have. V4 numbers its drafters apart, so their
// names need the number of `layers` before them.
std::string tensor_name(Layout layout, const WeightId& id,
                        Size layers = std::numeric_limits<Size>::max());
// The block scales of an FP8 or FP4 matrix.
std::string scale_name(Layout layout, const WeightId& id);
// With save_original_format=False, a layer's experts are stacked: [experts, 2 × rows, cols] for
// gate and up, gate first, and [experts, rows, cols] for down.
std::string stacked_experts_name(const WeightId& id);

}  // namespace kogia
