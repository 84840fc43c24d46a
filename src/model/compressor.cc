#include "model/compressor.h"

#include "ops/attention/compress.h"
#include "ops/rope.h"
#include "ops/store.h"

namespace kogia {
namespace {

// V4.1 is trained for FP4 keys, and V4 for those of 128. Its narrower ones would lose much and save
// little.
Format key_format(const ModelConfig& config) {
  return config.attention.csa2 || config.indexer.head_width >= 128 ? Format::mxfp4 : Format::q8_0;
}

}  // namespace

Compressor::Pooling::Pooling(const LayerBuilder& builder, const Roles& roles, Size width) {
  const ModelConfig& config = builder.config();
  const Size ratio = builder.layer().compress_ratio;
  has_gate = !config.attention.csa2 || ratio > 1;
  overlaps = !config.attention.csa2 && builder.layer().indexed;
  const Size row = overlaps ? 2 * width : width;
  value = builder.linear(roles.value, row, config.width);
  if (has_gate) {
    gate = builder.linear(roles.gate, row, config.width);
    position_bias = config.attention.csa2 ? builder.zeros(ratio, row)
                                          : builder.table(roles.position, ratio, row);
    values = builder.pending(row, ratio, overlaps ? ratio : 0);
    gates = builder.pending(row, ratio, overlaps ? ratio : 0);
  }
  norm = builder.norm(roles.norm, width, config.norm_epsilon);
}

Compressor::Projections::Pair Compressor::Pooling::project(Matmuls& matmuls, Tensor x) const {
  return {matmuls(x, value), has_gate ? matmuls(x, gate) : Tensor{}};
}

Tensor Compressor::Pooling::operator()(Pass& pass, const Projections::Pair& of_x) const {
  if (!has_gate) return of_x.values;
  const CacheRows all_values = store(pass, values, of_x.values);
  return compress(pass, all_values, store(pass, gates, of_x.gates), position_bias, overlaps);
}

Compressor::Compressor(const LayerBuilder& builder) : layer_(builder.layer()) {
  const ModelConfig& config = builder.config();
  const Size width = config.attention.head_width;
  const Size key_width = config.indexer.head_width;
  entries_ = builder.entries(width, layer_.compress_ratio);
  if (!layer_.shares_entries) {
    entry_pooling_.emplace(builder,
                           Pooling::Roles{Role::compressor_value, Role::compressor_gate,
                                          Role::compressor_position, Role::compressor_norm},
                           width);
  }
  if (!layer_.indexed) return;
  keys_ = builder.index_keys(key_format(config), layer_.compress_ratio);
  if (layer_.shares_entries) return;
  if (config.attention.csa2) {
    key_ = builder.linear(Role::indexer_key, key_width, width);
    key_norm_ = builder.norm(Role::indexer_key_norm, key_width, config.norm_epsilon);
  } else {
    key_pooling_.emplace(
        builder,
        Pooling::Roles{Role::indexer_compressor_value, Role::indexer_compressor_gate,
                       Role::indexer_compressor_position, Role::indexer_compressor_norm},
        key_width);
  }
}

Compressor::Projections Compressor::project(Matmuls& matmuls, Tensor x) const {
  // The indexer's loss must not reach x.
  return {entry_pooling_ ? entry_pooling_->project(matmuls, x) : Projections::Pair{},
          key_pooling_ ? key_pooling_->project(matmuls, x.detached()) : Projections::Pair{}};
}

Compressor::Rows Compressor::operator()(Pass& pass, const Projections& of_x, Carry& carry) const {
  if (!entry_pooling_) {
    return {stored_rows(pass, entries_, carry.entries),
            layer_.indexed ? stored_rows(pass, keys_, carry.index_keys) : CacheRows{}};
  }
  const Tensor pooled = (*entry_pooling_)(pass, of_x.entries);
  const RopeTable starts = rope_table(pass, layer_.rope, layer_.compress_ratio);
  Tensor keys;
  if (layer_.indexed && !key_pooling_) {
    Matmuls of_latents(pass);
    keys = of_latents(pooled.detached(), key_);
    of_latents.run_after(entry_pooling_->norm);
  }
  Rows rows{norm_rope_store(pass, entries_, pooled, entry_pooling_->norm, starts, carry.entries),
            {}};
  if (!layer_.indexed) return rows;
  if (key_pooling_) keys = (*key_pooling_)(pass, of_x.keys);
  rows.keys = norm_rope_store(pass, keys_, keys, key_pooling_ ? key_pooling_->norm : key_norm_,
                              starts, carry.index_keys);
  return rows;
}

void Compressor::take_over(Pass& pass, const Carry& carry) const {
  const Size blocks = pass.plan().blocks(layer_.compress_ratio).tensor.rows;
  store(pass, entries_, carry.entries.row_range(0, blocks));
  if (layer_.indexed) store(pass, keys_, carry.index_keys.row_range(0, blocks));
}

}  // namespace kogia
