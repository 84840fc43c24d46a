// Multi-head latent attention (V2, V3), and with an indexer DeepSeek sparse attention (V3.2).

#include <optional>

#include "model/layer_builder.h"
#include "ops/attention/attention.h"
#include "ops/attention/indexer.h"
#include "ops/rope.h"
#include "ops/store.h"

namespace kogia {
namespace {

// Chooses the tokens that all heads attend to, by a much cheaper score than theirs.
class TokenIndexer {
 public:
  explicit TokenIndexer(const LayerBuilder& builder) : config_(builder.config().indexer) {
    const Size width = builder.config().width;
    query_ = builder.linear(Role::indexer_query, config_.heads * config_.head_width,
                            builder.config().attention.query_rank);
    head_weights_ = builder.linear(Role::indexer_head_weights, config_.heads, width);
    key_ = builder.linear(Role::indexer_key, config_.head_width, width);
    key_norm_ = builder.norm(Role::indexer_key_norm, config_.head_width, 1e-6F);
    key_norm_.bias = builder.bias(Role::indexer_key_norm, config_.head_width);
    keys_ = builder.index_keys(Format::q8_0, 1);
  }

  Tensor queries(Matmuls& matmuls, Tensor latent) const {
    return matmuls(latent, query_).with_cols(config_.head_width);
  }

  Selection operator()(Pass& pass, Carry& carry, Tensor x, Tensor queries,
                       const RopeTable& positions) const {
    const auto [k, weights] = matmul(pass, x, key_, head_weights_);
    const CacheRows keys = store_keys(pass, k, positions);
    return select(pass, rotate(pass, queries, positions), weights, keys, config_.top_k, {&carry});
  }

  void remember(Pass& pass, Tensor x, const RopeTable& positions) const {
    store_keys(pass, matmul(pass, x, key_), positions);
  }

 private:
  Tensor rotate(Pass& pass, Tensor x, RopeTable positions) const {
    positions.interleaved = config_.interleaved;
    return rotate_first(pass, x, positions);
  }

  CacheRows store_keys(Pass& pass, Tensor k, const RopeTable& positions) const {
    return store(pass, keys_, rotate(pass, norm(pass, k, key_norm_), positions));
  }

  const IndexerConfig& config_;
  Linear query_, head_weights_, key_;
  Norm key_norm_;
  CacheStream keys_;
};

// The cache holds only [latent; RoPE key], from which each head's up-projections make its keys and
// values.
class LatentAttention final : public Sublayer {
 public:
  explicit LatentAttention(const LayerBuilder& builder)
      : config_(builder.config().attention), layer_(builder.layer()), rope_(layer_.rope) {
    const Size width = builder.config().width;
    const Size query_width = config_.heads * config_.head_width;
    if (config_.query_rank > 0) {
      query_ = builder.linear(Role::query_down, config_.query_rank, width, config_.input_bias);
      query_norm_ = builder.norm(Role::query_norm, config_.query_rank, config_.inner_norm_epsilon);
      query_up_ = builder.linear(Role::query_up, query_width, config_.query_rank);
    } else {
      query_ = builder.linear(Role::query, query_width, width);
    }
    const Size entry_width = config_.latent_rank + rope_.width();
    const Size content = config_.head_width - rope_.width();
    down_ = builder.linear(Role::key_value_down, entry_width, width, config_.input_bias);
    latent_norm_ =
        builder.norm(Role::key_value_norm, config_.latent_rank, config_.inner_norm_epsilon);
    const Size heads = config_.heads;
    const Size rank = config_.latent_rank;
    const Size value = config_.value_width;
    if (config_.split_up) {
      key_up_ = {builder.matrix(Role::key_up, heads * rank, content), heads, 0, rank, true};
      value_up_ = {builder.matrix(Role::value_up, heads * value, rank), heads, 0, value};
    } else {
      const Weight up = builder.matrix(Role::key_value_up, heads * (content + value), rank);
      key_up_ = {up, heads, 0, content};
      value_up_ = {up, heads, content, value};
    }
    output_ = builder.linear(Role::output, width, config_.heads * config_.value_width,
                             config_.output_bias);
    entries_ = builder.entries(entry_width, 1);
    if (layer_.indexed && !layer_.shares_choice) indexer_.emplace(builder);
  }

  Tensor operator()(Pass& pass, Tensor x, Carry& carry) const override {
    const RopeTable positions = rope_table(pass, rope_);
    const auto [q, kv] = matmul(pass, x, query_, down_);
    Tensor queries = q;
    Selection selection;
    if (layer_.shares_choice) selection = same_selection(pass, entries_, {&carry});
    if (config_.query_rank > 0) {
      Matmuls of_latent(pass);
      queries = of_latent(q, query_up_);
      const Tensor index_queries = indexer_ ? indexer_->queries(of_latent, q.detached()) : Tensor{};
      of_latent.run_after(query_norm_);
      if (indexer_) selection = (*indexer_)(pass, carry, x.detached(), index_queries, positions);
    }
    const Entries past{.keys = norm_rope_store(pass, entries_, kv, latent_norm_, positions),
                       .selection = selection};
    queries = rotate_last(pass, queries.with_cols(config_.head_width), positions);
    const Tensor heads =
        attend_to_latents(pass, queries, past, key_up_, value_up_, config_.scale, layer_.indexed);
    return matmul(pass, heads.with_cols(output_.weight.cols), output_);
  }

  void remember(Pass& pass, Tensor x, Carry& /*carry*/) const override {
    const RopeTable positions = rope_table(pass, rope_);
    norm_rope_store(pass, entries_, matmul(pass, x, down_), latent_norm_, positions);
    if (indexer_) indexer_->remember(pass, x, positions);
  }

 private:
  const AttentionConfig& config_;
  const LayerConfig& layer_;
  const Rope& rope_;
  Linear query_, query_up_, down_, output_;
  Norm query_norm_, latent_norm_;
  HeadBlocks key_up_, value_up_;
  CacheStream entries_;
  std::optional<TokenIndexer> indexer_;
};

}  // namespace

std::unique_ptr<Sublayer> make_latent_attention(const LayerBuilder& builder) {
  return std::make_unique<LatentAttention>(builder);
}

}  // namespace kogia
