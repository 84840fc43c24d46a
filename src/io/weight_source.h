#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "base/fs/mapping.h"
#include "base/integers.h"
#include "kogia/error.h"
#include "tensor/weight.h"

namespace kogia {

// The places where a model has weights. The layers in src/model declare their shapes.
enum class Role : std::uint8_t {
  // Outside the layers.
  embedding,
  final_norm,
  head,
  head_mix,  // mHC, here and below: fn, base and scale
  head_mix_base,
  head_mix_scale,
  // Residual.
  attention_norm,
  attention_mix,
  attention_mix_base,
  attention_mix_scale,
  feed_forward_norm,
  feed_forward_mix,
  feed_forward_mix_base,
  feed_forward_mix_scale,
  // Attention.
  query,  // where there is no low-rank pair
  query_down,
  query_norm,  // of the low-rank query
  query_up,
  key,
  value,
  key_value_down,  // MLA's kv_a, V4's wkv
  key_value_norm,
  key_value_up,
  sinks,
  output_down,  // V4's wo_a
  output,       // o_proj, V4's wo_b
  compressor_value,
  compressor_gate,
  compressor_position,
  compressor_norm,
  // Indexer.
  indexer_query,
  indexer_head_weights,
  indexer_key,
  indexer_key_norm,
  indexer_compressor_value,
  indexer_compressor_gate,
  indexer_compressor_position,
  indexer_compressor_norm,
  // Feed-forward.
  dense_gate,
  dense_up,
  dense_down,
  router,
  router_bias,
  router_table,  // token id to experts, i32 or i64
  expert_gate,
  expert_up,
  expert_down,
  shared_gate,
  shared_up,
  shared_down,
  // A drafter is a layer with these, and with a final_norm and (with mHC) head_mix of its own.
  drafter_embedding_norm,
  drafter_state_norm,
  drafter_joint,      // eh_proj, without mHC
  drafter_embedding,  // e_proj and h_proj, with mHC
  drafter_state,
  // In place of key_value_up, with AttentionConfig::split_up. New roles go last, since a role's
  // number seeds its first values.
  key_up,    // each head's key rows, transposed: [heads × C, n]
  value_up,  // [heads × v, C]
  // With AttentionConfig::head_norms. Each is [head_width], and serves all heads.
  query_head_norm,
  key_head_norm,
  // Engram.
  engram_table,
  engram_key_value,     // wkv
  engram_query_weight,  // [n, width], as is the next
  engram_key_weight,
  // DSpark's first stage has the first two, and its last stage the others and a final_norm.
  dspark_taps,  // main_proj
  dspark_taps_norm,
  markov_embedding,  // markov_w1
  markov_head,       // markov_w2
  confidence,
};

constexpr bool is_norm(Role role) {
  using enum Role;
  return role == final_norm || role == attention_norm || role == feed_forward_norm ||
         role == query_norm || role == key_value_norm || role == compressor_norm ||
         role == indexer_key_norm || role == indexer_compressor_norm ||
         role == drafter_embedding_norm || role == drafter_state_norm || role == query_head_norm ||
         role == key_head_norm || role == dspark_taps_norm;
}

constexpr bool is_of_indexer(Role role) {
  return role >= Role::indexer_query && role <= Role::indexer_compressor_norm;
}

// Engram's tables are too large to copy or scan. Only the rows that tokens need are ever read.
constexpr bool stays_on_disk(Role role) { return role == Role::engram_table; }

constexpr bool is_head_mixer(Role role) {
  return role == Role::head_mix || role == Role::head_mix_base || role == Role::head_mix_scale;
}

// mHC's.
constexpr bool is_mixer(Role role) {
  using enum Role;
  return is_head_mixer(role) || role == attention_mix || role == attention_mix_base ||
         role == attention_mix_scale || role == feed_forward_mix || role == feed_forward_mix_base ||
         role == feed_forward_mix_scale;
}

enum class WeightPart : std::uint8_t { whole, lora_a, lora_b };

struct WeightId {
  Role role{};
  Size layer = -1;
  Size expert = -1;
  bool bias = false;                    // the bias vector that goes with the role's matrix or norm
  WeightPart part = WeightPart::whole;  // the others come with it, and are never asked for
};

// The files have no tensor for a weight.
class MissingWeight : public Error {
 public:
  using Error::Error;
};

// Where a model gets its weights. The views last as long as the source.
class WeightSource {
 public:
  WeightSource() = default;
  WeightSource(const WeightSource&) = delete;
  WeightSource& operator=(const WeightSource&) = delete;
  virtual ~WeightSource() = default;

  // A matrix [rows, cols], or with rows == 0 a vector [cols], which comes back as one row. One
  // that is missing, or has another shape or an unusable format, is an error that names it.
  virtual Weight find(const WeightId& id, Size rows, Size cols) = 0;

  // Fails if `find` has passed over a tensor, since the config then describes another model.
  virtual void check_all_used() const {}
  // Those that the views point into.
  [[nodiscard]] virtual std::span<const std::unique_ptr<MappedFile>> files() const { return {}; }
  // Fails if a file that it has mapped has changed. For any thread.
  virtual void check_files() const {
    for (const auto& file : files()) file->check_unchanged();
  }
};

}  // namespace kogia
