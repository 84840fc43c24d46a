#pragma once

#include <memory>
#include <optional>

#include "model/dspark.h"
#include "model/engram.h"
#include "ops/pass/carry.h"

namespace kogia {

// V4.1's last layers keep nothing of a token but its row in their windows, so their results for a
// token depend only on the few before it. The first may also make entries, which all tokens get.
struct Tail {
  Interval layers{};
  Size window = 0;
  bool makes_entries = false;

  [[nodiscard]] Size tokens() const { return (layers.end - layers.begin) * window; }
  // If the tokens from `position` on are wanted, the layer must remember those in this interval,
  // and run those after it.
  [[nodiscard]] Interval remembered(Size layer, Size position) const {
    const Size end = position - (layers.end - 1 - layer) * window;
    return {makes_entries && layer == layers.begin ? 0 : end - window, end};
  }
};

// The one model definition, for inference and training on any backend.
class Transformer {
 public:
  Transformer(ModelConfig config, WeightSource& source, Precision precision,
              bool with_drafters = false);
  Transformer(const Transformer&) = delete;
  Transformer& operator=(const Transformer&) = delete;
  ~Transformer() = default;

  [[nodiscard]] const ModelConfig& config() const { return config_; }
  [[nodiscard]] Precision precision() const { return precision_; }
  [[nodiscard]] const WeightRegistry& registry() const { return registry_; }
  [[nodiscard]] Size residual_width() const {
    return std::max<Size>(config_.hyper.streams, 1) * config_.width;
  }
  // Whether a token reads only its own rows of this weight.
  [[nodiscard]] bool looks_up(const WeightId& id) const {
    return id.role == Role::router_table || id.role == Role::markov_embedding ||
           id.role == Role::engram_table || (id.role == Role::embedding && !config_.tied_head);
  }
  // Whether this stands for one token's share of the weights: all but the experts past its number,
  // and Engram's tables.
  [[nodiscard]] bool is_active(const WeightId& id) const {
    return id.expert < router_of(config_, id.layer).chosen && id.role != Role::engram_table;
  }
  [[nodiscard]] Size weight_bytes_per_token() const;

  // The shapes of the carry's tensors, without values.
  [[nodiscard]] Carry carry_shapes(Size tokens) const;
  [[nodiscard]] const Tail& tail() const { return tail_; }

  Carry embed(Pass& pass) const;
  // Takes the carry through some layers, in place, and gives the wanted tokens' rows of it.
  Carry forward(Pass& pass, Carry carry, Interval layers) const;
  // In its place, for tokens that go no further than into this layer's KV cache.
  void remember(Pass& pass, Carry carry, Size layer) const;
  // Before it, for a carry that the layers before these have made on another rank.
  void take_over(Pass& pass, const Carry& carry, Interval layers) const;
  // The carry that enters MTP module `depth` (from 1), which is layer L + depth − 1: the residual
  // that left the depth before, joined with each token's successor at that distance.
  Carry drafter_input(Pass& pass, Tensor residual, const PlanTable<TokenId>& successors,
                      Size depth) const;
  // Null unless the drafters are DSpark's stages. The next two are for those.
  [[nodiscard]] const Dspark* dspark() const { return dspark_ ? &*dspark_ : nullptr; }
  // Adds to each stage's window the rows of the pass's tokens, which have left these taps.
  void remember_taps(Pass& pass, Tensor taps) const;
  // The carry that enters the first stage.
  Carry embed_slots(Pass& pass) const;
  // These take any rows: only those whose logits are wanted need come here.
  Tensor final_state(Pass& pass, const Carry& carry, Size depth = 0) const;
  [[nodiscard]] const Linear& head() const { return head_; }
  Tensor logits(Pass& pass, const Carry& carry, Size depth = 0) const;

 private:
  // A sublayer with its norm and its connection to the residual.
  struct ResidualBlock {
    std::unique_ptr<Sublayer> sublayer;
    Norm input_norm;
    std::optional<Mixer> mixer;
    bool post_norm = false;

    SublayerInput read(Pass& pass, Carry& carry) const;
    Carry operator()(Pass& pass, Carry carry) const;
  };

  struct Layer {
    std::optional<Engram> engram;
    ResidualBlock attention;
    ResidualBlock feed_forward;
  };

  // From the residual to what the head reads.
  struct Exit {
    std::optional<Mixer> mixer;
    Norm final_norm;
  };

  struct DrafterEntry {
    Norm embedding_norm, state_norm;
    Linear joint;  // without mHC
    Linear embedding, state;
  };

  // Before a pass goes through its layers.
  void expect_rows(Pass& pass, Interval layers) const;

  // Gives the other tensors of `shapes` room.
  Carry embed(Pass& pass, const Weight& table, Carry shapes) const;

  ModelConfig config_;
  Precision precision_;
  WeightRegistry registry_;
  Weight embedding_;
  std::vector<Layer> layers_;
  std::vector<Exit> exits_;  // the model's, then each drafter's
  std::vector<DrafterEntry> drafter_entries_;
  Linear head_;
  std::optional<Dspark> dspark_;
  std::span<const Size> taps_;  // a rank makes them for DSpark even if another has its stages
  Tail tail_;
};

}  // namespace kogia
