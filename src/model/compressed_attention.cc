// V4's attention: a sliding window, and beside it all heavily compressed entries (HCA) or the
// lightly compressed ones that an indexer chooses (CSA). One entry is key and value for all heads.
// In V4.1 (CSA2), most layers share an earlier layer's entries, and many its choice too.

#include <optional>

#include "model/compressor.h"
#include "ops/attention/attention.h"
#include "ops/attention/block_attention.h"
#include "ops/attention/indexer.h"
#include "ops/rope.h"
#include "ops/store.h"

namespace kogia {
namespace {

// Chooses among the compressed entries, by their narrow keys.
class BlockIndexer {
 public:
  explicit BlockIndexer(const LayerBuilder& builder)
      : config_(builder.config().indexer),
        query_(builder.linear(Role::indexer_query, config_.heads * config_.head_width,
                              builder.config().attention.query_rank)),
        head_weights_(
            builder.linear(Role::indexer_head_weights, config_.heads, builder.config().width)) {}

  Tensor head_weights(Matmuls& matmuls, Tensor x) const { return matmuls(x, head_weights_); }
  Tensor queries(Matmuls& matmuls, Tensor latent) const {
    return matmuls(latent, query_).with_cols(config_.head_width);
  }

  Selection operator()(Pass& pass, Tensor queries, Tensor head_weights, const CacheRows& keys,
                       const RopeTable& positions, const IndexSharing& sharing) const {
    return select(pass, rotate_last(pass, queries, positions), head_weights, keys, config_.top_k,
                  sharing);
  }

 private:
  const IndexerConfig& config_;
  Linear query_, head_weights_;
};

// Of the indexer whose choice the layer takes, which may be an earlier layer's.
Candidates candidates_of_choice(const LayerBuilder& builder) {
  for (Size index = builder.layer_index(); index >= 0; --index) {
    const LayerConfig& layer = builder.config().layer(index);
    if (layer.indexed && !layer.shares_choice) return layer.candidates;
  }
  return Candidates::none;
}

class CompressedAttention final : public Sublayer {
 public:
  explicit CompressedAttention(const LayerBuilder& builder)
      : layer_(builder.layer()),
        norms_heads_(!builder.config().attention.csa2),
        candidates_(candidates_of_choice(builder)),
        candidate_block_(builder.config().indexer.candidate_block) {
    const AttentionConfig& config = builder.config().attention;
    const Size width = builder.config().width;
    const Size query_width = config.heads * config.head_width;
    const Size grouped_width = config.output_groups * config.output_rank;
    heads_ = {1, config.head_width, config.scale, builder.vector(Role::sinks, config.heads)};
    query_down_ = builder.linear(Role::query_down, config.query_rank, width);
    query_norm_ = builder.norm(Role::query_norm, config.query_rank, config.inner_norm_epsilon);
    query_up_ = builder.linear(Role::query_up, query_width, config.query_rank);
    entry_ = builder.linear(Role::key_value_down, config.head_width, width);
    entry_norm_ = builder.norm(Role::key_value_norm, config.head_width, config.inner_norm_epsilon);
    output_down_ = {
        builder.matrix(Role::output_down, grouped_width, query_width / config.output_groups),
        config.output_groups, 0, config.output_rank};
    output_ = builder.linear(Role::output, width, grouped_width);
    window_ = builder.window(config.head_width);
    if (builder.layer_index() >= std::ssize(builder.config().layers))
      block_ = builder.config().dspark.block;
    if (layer_.compress_ratio > 0) compressor_.emplace(builder);
    if (layer_.indexed && !layer_.shares_choice) indexer_.emplace(builder);
  }

  Tensor operator()(Pass& pass, Tensor x, Carry& carry) const override {
    const RopeTable positions = rope_table(pass, layer_.rope);
    // All that reads x runs as one job. The indexer's loss must not reach x, so it is detached.
    Matmuls matmuls(pass);
    const Tensor q = matmuls(x, query_down_);
    const Tensor kv = matmuls(x, entry_);
    const auto to_pool = compressor_ ? compressor_->project(matmuls, x) : Compressor::Projections{};
    const Tensor head_weights = indexer_ ? indexer_->head_weights(matmuls, x.detached()) : Tensor{};
    matmuls.run();

    Matmuls of_latent(pass);
    Tensor queries = of_latent(q, query_up_).with_cols(heads_.value_width);
    const Tensor index_queries = indexer_ ? indexer_->queries(of_latent, q.detached()) : Tensor{};
    of_latent.run_after(query_norm_);

    queries = norms_heads_ ? rms_and_rotate(pass, queries, query_norm_.epsilon, positions)
                           : rotate_last(pass, queries, positions);
    const Entries recent{norm_rope_store(pass, window_, kv, entry_norm_, positions), layer_.window};
    if (block_ > 0) return project(pass, attend_slots(pass, queries, recent, carry, positions));
    if (!compressor_) return output(pass, queries, {recent}, positions);

    const auto [entries, keys] = (*compressor_)(pass, to_pool, carry);
    Entries blocks{entries};
    const IndexSharing sharing{&carry, candidates_, candidate_block_};
    if (layer_.shares_choice) blocks.selection = same_selection(pass, entries.stream, sharing);
    if (indexer_)
      blocks.selection = (*indexer_)(pass, index_queries, head_weights, keys, positions, sharing);
    return output(pass, queries, {recent, blocks}, positions);
  }

  void remember(Pass& pass, Tensor x, Carry& carry) const override {
    Matmuls matmuls(pass);
    const Tensor kv = matmuls(x, entry_);
    const auto to_pool = compressor_ ? compressor_->project(matmuls, x) : Compressor::Projections{};
    matmuls.run();
    norm_rope_store(pass, window_, kv, entry_norm_, rope_table(pass, layer_.rope));
    if (compressor_) (*compressor_)(pass, to_pool, carry);
  }

  void take_over(Pass& pass, const Carry& carry) const override {
    if (layer_.shares_entries) compressor_->take_over(pass, carry);
  }

 private:
  // The values carry their keys' RoPE. Rotating back by the query's position makes that relative.
  Tensor output(Pass& pass, Tensor queries, std::initializer_list<Entries> entries,
                const RopeTable& positions) const {
    return project(pass, attend_and_rotate(pass, queries, entries, heads_, positions.backwards()));
  }

  // In one of DSpark's stages. With a cache, remember() has stored the context's rows.
  Tensor attend_slots(Pass& pass, Tensor queries, const Entries& recent, const Carry& carry,
                      const RopeTable& positions) const {
    CacheRows context;
    if (carry.context.cols > 0) {
      const Tensor kv = matmul(pass, carry.context, entry_);
      context = norm_rope_store(pass, window_, kv, entry_norm_, positions);
    }
    return attend_in_blocks(pass, queries, recent, context, block_, heads_, positions.backwards());
  }

  Tensor project(Pass& pass, Tensor heads) const {
    const Tensor groups =
        matmul_heads(pass, heads.with_cols(output_down_.weight.cols), output_down_);
    return matmul(pass, groups.with_cols(output_.weight.cols), output_);
  }

  const LayerConfig& layer_;
  bool norms_heads_;
  Candidates candidates_;
  Size candidate_block_;
  Size block_ = 0;
  Heads heads_;
  Linear query_down_, query_up_, entry_, output_;
  Norm query_norm_, entry_norm_;
  HeadBlocks output_down_;
  CacheStream window_;
  std::optional<Compressor> compressor_;
  std::optional<BlockIndexer> indexer_;
};

}  // namespace

std::unique_ptr<Sublayer> make_compressed_attention(const LayerBuilder& builder) {
  return std::make_unique<CompressedAttention>(builder);
}

}  // namespace kogia
