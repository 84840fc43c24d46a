#pragma once

// What GGUF files call each weight.

#include <string>
#include <string_view>
#include <vector>

#include "io/config/model_config.h"
#include "io/weight_source.h"

namespace kogia {

// The name that llama.cpp's converter writes, or nothing for a role that GGUF has no name for.
// - A layer's experts share one tensor [experts, rows, cols], so id.expert does not count.
// - Drafters are the blocks after the layers.
// - Role::drafter_embedding and Role::drafter_state are the left and right halves of the columns of
//   Role::drafter_joint, and have no names of their own.
// - All Engram's tables are one tensor outside the layers, end to end. Role::engram_query_weight is
//   stored times Role::engram_key_weight, which has no name.
std::string gguf_tensor_name(const WeightId& id, const ModelConfig& config);

// That name, and then those that early forks wrote, at times without `.weight`.
std::vector<std::string> gguf_spellings(const WeightId& id, const ModelConfig& config);

// What each pair's frequency is divided by, which is how Llama 3's RoPE scaling is stored.
inline constexpr const char* gguf_rope_divisors_name = "rope_freqs.weight";

bool names_engram_table(std::string_view name);

// DSpark's file numbers the stages from 0, and has what only one of them has outside the blocks.
// `layers` are the model's.
WeightId in_dflash_file(WeightId id, Size layers);
// Its key for the noise token.
inline constexpr const char* gguf_noise_key = "tokenizer.ggml.mask_token_id";

// Some files fuse a layer's expert_gate and expert_up: [experts, 2 × rows, cols], gate first.
std::string gguf_fused_experts_name(Size layer);
// And some the rows of its query, key and value, or their biases, in that order.
std::string gguf_fused_attention_name(Size layer, bool bias);

}  // namespace kogia
