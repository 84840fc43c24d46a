// MHA, GQA and MQA: each key/value head serves a group of query heads.

#include "model/layer_builder.h"
#include "ops/attention/attention.h"
#include "ops/rope.h"
#include "ops/store.h"

namespace kogia {
namespace {

class GroupedAttention final : public Sublayer {
 public:
  explicit GroupedAttention(const LayerBuilder& builder) : layer_(builder.layer()) {
    const AttentionConfig& config = builder.config().attention;
    const Size width = builder.config().width;
    const Size query_width = config.heads * config.head_width;
    const Size key_width = layer_.kv_heads * config.head_width;
    heads_ = {layer_.kv_heads, config.head_width, config.scale};
    query_ = builder.linear(Role::query, query_width, width, config.input_bias);
    key_ = builder.linear(Role::key, key_width, width, config.input_bias);
    value_ = builder.linear(Role::value, key_width, width, config.input_bias);
    if (config.head_norms) {
      const float epsilon = builder.config().norm_epsilon;
      query_norm_ = builder.norm(Role::query_head_norm, config.head_width, epsilon);
      key_norm_ = builder.norm(Role::key_head_norm, config.head_width, epsilon);
    }
    output_ = builder.linear(Role::output, width, query_width, config.output_bias);
    keys_ = builder.heads(key_width);
    values_ = builder.heads(key_width);
  }

  Tensor operator()(Pass& pass, Tensor x, Carry& /*carry*/) const override {
    const auto [q, k, v] = matmul(pass, x, query_, key_, value_);
    const RopeTable positions = rope_table(pass, layer_.rope);
    const Tensor queries = rotated_heads(pass, q, query_norm_, positions);
    const Entries past = store_heads(pass, k, v, positions);
    return matmul(pass, attend_and_rotate(pass, queries, {past}, heads_).with_cols(q.cols),
                  output_);
  }

  void remember(Pass& pass, Tensor x, Carry& /*carry*/) const override {
    const auto [k, v] = matmul(pass, x, key_, value_);
    store_heads(pass, k, v, rope_table(pass, layer_.rope));
  }

 private:
  Entries store_heads(Pass& pass, Tensor k, Tensor v, const RopeTable& positions) const {
    const Tensor keys = rotated_heads(pass, k, key_norm_, positions).with_cols(k.cols);
    return {.keys = store(pass, keys_, keys),
            .window = layer_.window,
            .values = store(pass, values_, v)};
  }

  // [tokens, heads × d] → [tokens × heads, d]. May overwrite x.
  Tensor rotated_heads(Pass& pass, Tensor x, const Norm& weights,
                       const RopeTable& positions) const {
    x = x.with_cols(heads_.value_width);
    if (!weights.weight.empty()) x = norm_in_place(pass, x, weights);
    return rotate_first(pass, x, positions);
  }

  const LayerConfig& layer_;
  Heads heads_;
  Linear query_, key_, value_, output_;
  Norm query_norm_, key_norm_;  // empty without head_norms
  CacheStream keys_, values_;
};

}  // namespace

std::unique_ptr<Sublayer> make_grouped_attention(const LayerBuilder& builder) {
  return std::make_unique<GroupedAttention>(builder);
}

}  // namespace kogia
