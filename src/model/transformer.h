#pragma once

#include <memory>
#include <optional>

#include "model/layer_builder.h"
#include "ops/hyper.h"

namespace kogia {

// The one model definition. Between layers a token is its residual streams, side by side.
class Transformer {
 public:
  Transformer(ModelConfig config, WeightSource& source, Precision precision,
              bool with_drafters = false);
  Transformer(const Transformer&) = delete;
  Transformer& operator=(const Transformer&) = delete;
  ~Transformer() = default;

  [[nodiscard]] const ModelConfig& config() const { return config_; }
  [[nodiscard]] const WeightRegistry& registry() const { return registry_; }
  [[nodiscard]] Size stream_width() const {
    return std::max<Size>(config_.hyper.streams, 1) * config_.width;
  }
  // Whether a token reads only its own row of this weight.
  [[nodiscard]] bool looks_up(const WeightId& id) const {
    return id.role == Role::router_table || (id.role == Role::embedding && !config_.tied_head);
  }
  // Whether this stands for one token's share of the weights: all but the experts past its number.
  [[nodiscard]] bool is_active(const WeightId& id) const {
    return id.expert < config_.router.chosen;
  }
  [[nodiscard]] Size weight_bytes_per_token() const;

  Tensor embed(Pass& pass) const;
  // Layers [first, end). The streams are overwritten.
  Tensor forward(Pass& pass, Tensor streams, Size first, Size end) const;
  // A layer's two halves. The second remembers nothing, so any of the tokens may go through it
  // alone.
  Tensor attention(Pass& pass, Tensor streams, Size layer) const {
    return layers_[layer].attention(pass, streams);
  }
  Tensor feed_forward(Pass& pass, Tensor streams, Size layer) const {
    return layers_[layer].feed_forward(pass, streams);
  }
  // The streams that enter drafter `depth` (from 1), which is layer L + depth − 1: those that left
  // the depth before, joined with each token's successor at that distance.
  Tensor drafter_input(Pass& pass, Tensor streams, std::span<const TokenId> successors,
                       Size depth) const;
  // These take any rows: only those whose logits are wanted need come here.
  Tensor final_state(Pass& pass, Tensor streams, Size depth = 0) const;
  [[nodiscard]] const Linear& head() const { return head_; }
  Tensor logits(Pass& pass, Tensor streams, Size depth = 0) const;

 private:
  // A sublayer with its norm and its connection to the streams.
  struct Residual {
    std::unique_ptr<Sublayer> sublayer;
    Norm input_norm;
    std::optional<Mixer> mixer;
    bool post_norm = false;

    Tensor operator()(Pass& pass, Tensor streams) const;
  };

  struct Layer {
    Residual attention;
    Residual feed_forward;
  };

  // From the streams to what the head reads.
  struct Exit {
    std::optional<Mixer> mixer;
    Norm final_norm;
  };

  struct DrafterEntry {
    Norm embedding_norm, state_norm;
    Linear joint;  // without streams
    Linear embedding, state;
  };

  ModelConfig config_;
  WeightRegistry registry_;
  Weight embedding_;
  std::vector<Layer> layers_;
  std::vector<Exit> exits_;  // the model's, then each drafter's
  std::vector<DrafterEntry> drafter_entries_;
  Linear head_;
};

}  // namespace kogia
