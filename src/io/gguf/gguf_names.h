#pragma once

// What GGUF files call each weight.

#include <string>
#include <vector>

#include "io/config/model_config.h"
#include "io/weight_source.h"

namespace kogia {

// The name that llama.cpp's converter writes, or nothing for a role that GGUF has no name for.
// - A layer's experts share one tensor [experts, rows, cols], so id.expert does not count.
// - Drafters are the blocks after the layers.
// - Role::drafter_embedding and Role::drafter_state are the left and right halves of the columns of
//   Role::drafter_joint, and have no names of their own.
std::string gguf_tensor_name(const WeightId& id, const ModelConfig& config);

// That name, and then those that early forks wrote, at times without `.weight`.
std::vector<std::string> gguf_spellings(const WeightId& id, const ModelConfig& config);

// Some files fuse a layer's expert_gate and expert_up: [experts, 2 × rows, cols], gate first.
std::string gguf_fused_experts_name(Size layer);

}  // namespace kogia
