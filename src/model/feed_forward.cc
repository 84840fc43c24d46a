// SwiGLU networks: one dense, or a few of many routed experts beside shared ones.

#include "model/layer_builder.h"
#include "ops/moe/moe.h"

namespace kogia {
namespace {

Mlp make_mlp(const LayerBuilder& builder, Role gate, Role up, Role down, Size hidden) {
  const Size width = builder.config().width;
  const bool bias = builder.config().feed_forward.bias;
  return {builder.linear(gate, hidden, width, bias), builder.linear(up, hidden, width, bias),
          builder.linear(down, width, hidden, bias)};
}

class Dense final : public Sublayer {
 public:
  explicit Dense(const LayerBuilder& builder)
      : config_(builder.config().feed_forward),
        mlp_(make_mlp(builder, Role::dense_gate, Role::dense_up, Role::dense_down,
                      config_.dense_width)) {}

  Tensor operator()(Pass& pass, Tensor x, Carry& /*carry*/) const override {
    return mlp(pass, x, mlp_, config_.limit);
  }

 private:
  const FeedForwardConfig& config_;
  Mlp mlp_;
};

class MixtureOfExperts final : public Sublayer {
 public:
  explicit MixtureOfExperts(const LayerBuilder& builder) {
    const ModelConfig& config = builder.config();
    const Size hidden = config.feed_forward.expert_width;
    const RouterConfig& routing = router_of(config, builder.layer_index());
    Router& router = moe_.router;
    router = {routing, builder.linear(Role::router, routing.experts, config.width)};
    if (builder.layer().feed_forward == FeedForwardKind::hashed_experts) {
      router.table = builder.matrix(Role::router_table, config.vocabulary, routing.chosen);
    } else if (routing.biased) {
      router.bias = builder.vector(Role::router_bias, routing.experts);
    }
    for (Size e = 0; e < routing.experts; ++e) {
      moe_.experts.push_back({builder.matrix(Role::expert_gate, hidden, config.width, e),
                              builder.matrix(Role::expert_up, hidden, config.width, e),
                              builder.matrix(Role::expert_down, config.width, hidden, e)});
    }
    if (config.feed_forward.shared_width > 0) {
      moe_.shared = make_mlp(builder, Role::shared_gate, Role::shared_up, Role::shared_down,
                             config.feed_forward.shared_width);
    }
    moe_.limit = config.feed_forward.limit;
    moe_.layer = builder.layer_index();
  }

  void expect(Pass& pass, Size tokens) const override {
    pass.backend().expect_experts(moe_.experts, tokens * moe_.router.config.chosen);
  }
  Tensor operator()(Pass& pass, Tensor x, Carry& /*carry*/) const override {
    return moe(pass, x, moe_);
  }

 private:
  Moe moe_;
};

}  // namespace

std::unique_ptr<Sublayer> make_feed_forward(const LayerBuilder& builder) {
  if (builder.layer().feed_forward == FeedForwardKind::dense)
    return std::make_unique<Dense>(builder);
  return std::make_unique<MixtureOfExperts>(builder);
}

}  // namespace kogia
