// SwiGLU networks: one dense, or a few of many routed experts beside shared ones.

#include <optional>

#include "model/layer_builder.h"
#include "ops/experts.h"

namespace kogia {
namespace {

struct Hidden {
  Tensor gate, up;
};

class Dense final : public Sublayer {
 public:
  Dense(const LayerBuilder& builder, Role gate, Role up, Role down, Size hidden)
      : config_(builder.config().feed_forward),
        gate_(builder.linear(gate, hidden, builder.config().width, config_.bias)),
        up_(builder.linear(up, hidden, builder.config().width, config_.bias)),
        down_(builder.linear(down, builder.config().width, hidden, config_.bias)) {}

  Tensor operator()(Pass& pass, Tensor x) const override {
    Matmuls matmuls(pass);
    const Hidden hidden = widen(matmuls, x);
    matmuls.run();
    return narrow(pass, hidden);
  }

  Hidden widen(Matmuls& matmuls, Tensor x) const { return {matmuls(x, gate_), matmuls(x, up_)}; }
  Tensor narrow(Pass& pass, const Hidden& hidden) const {
    return matmul(pass, swiglu(pass, hidden.gate, hidden.up, config_.limit), down_);
  }

 private:
  const FeedForwardConfig& config_;
  Linear gate_, up_, down_;
};

class MixtureOfExperts final : public Sublayer {
 public:
  explicit MixtureOfExperts(const LayerBuilder& builder)
      : config_(builder.config()), layer_(builder.layer_index()) {
    const Size hidden = config_.feed_forward.expert_width;
    router_ = builder.linear(Role::router, config_.router.experts, config_.width);
    if (builder.layer().feed_forward == FeedForwardKind::hashed_experts) {
      table_ = builder.matrix(Role::router_table, config_.vocabulary, config_.router.chosen);
    } else if (config_.router.biased) {
      bias_ = builder.vector(Role::router_bias, config_.router.experts);
    }
    for (Size e = 0; e < config_.router.experts; ++e) {
      experts_.push_back({builder.matrix(Role::expert_gate, hidden, config_.width, e),
                          builder.matrix(Role::expert_up, hidden, config_.width, e),
                          builder.matrix(Role::expert_down, config_.width, hidden, e)});
    }
    if (config_.feed_forward.shared_width > 0) {
      shared_.emplace(builder, Role::shared_gate, Role::shared_up, Role::shared_down,
                      config_.feed_forward.shared_width);
    }
  }

  Tensor operator()(Pass& pass, Tensor x) const override {
    Matmuls matmuls(pass);
    const Hidden shared = shared_ ? shared_->widen(matmuls, x) : Hidden{};
    const Tensor logits = matmuls(x, router_);
    matmuls.run();
    const Routes routes = table_ ? route_by_id(pass, logits, config_.router, *table_, layer_)
                                 : route(pass, logits, config_.router, bias_, layer_);
    const Tensor routed = run_experts(pass, x, routes, experts_, config_.feed_forward.limit);
    return shared_ ? add(pass, routed, shared_->narrow(pass, shared)) : routed;
  }

 private:
  const ModelConfig& config_;
  Size layer_;
  Linear router_;
  Tensor bias_;
  std::optional<Weight> table_;
  std::vector<Expert> experts_;
  std::optional<Dense> shared_;
};

}  // namespace

std::unique_ptr<Sublayer> make_feed_forward(const LayerBuilder& builder) {
  if (builder.layer().feed_forward != FeedForwardKind::dense) {
    return std::make_unique<MixtureOfExperts>(builder);
  }
  return std::make_unique<Dense>(builder, Role::dense_gate, Role::dense_up, Role::dense_down,
                                 builder.config().feed_forward.dense_width);
}

}  // namespace kogia
