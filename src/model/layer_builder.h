#pragma once

#include <deque>
#include <set>
#include <vector>

#include "io/config/model_config.h"
#include "io/weight_source.h"
#include "ops/elementwise.h"
#include "ops/matmul/matmul.h"
#include "ops/norm.h"
#include "ops/pass/carry.h"

namespace kogia {

// All that a model's layers have asked for.
struct WeightRegistry {
  struct Item {
    WeightId id;
    Weight weight;
  };

  // One that is held in memory, trained or frozen: no vector, and no table that stays on disk.
  [[nodiscard]] bool is_matrix(const Weight& weight) const {
    return weight.repacked != nullptr || trained_matrices.contains(weight.data);
  }

  std::vector<Item> weights;
  std::set<const std::byte*> trained_matrices;
  std::deque<Repacked> copies;
  std::deque<LowRank> adapters;
  std::vector<CacheStream> cache_streams;
  std::vector<CacheStream> drafter_streams;  // which have a cache of their own
  CacheStream entries, index_keys;           // the last ones, for layers that share them
  std::vector<Tensor> vectors;               // and small tables, as float32
  std::deque<std::vector<float>> decoded;    // those that are stored otherwise
  Arena scratch;
};

// DSpark's stages have a router of their own.
inline const RouterConfig& router_of(const ModelConfig& config, Size layer) {
  const bool is_stage = layer >= std::ssize(config.layers) && config.dspark.block > 0;
  return is_stage ? config.dspark.router : config.router;
}

// Hands one layer its weights and cache streams, and lists them in the registry.
class LayerBuilder {
 public:
  LayerBuilder(const ModelConfig& config, WeightSource& source, Precision precision,
               WeightRegistry& registry)
      : config_(config), source_(source), precision_(precision), registry_(registry) {}

  [[nodiscard]] LayerBuilder of_layer(Size layer) const {
    LayerBuilder builder = *this;
    builder.layer_ = layer;
    return builder;
  }

  [[nodiscard]] const ModelConfig& config() const { return config_; }
  [[nodiscard]] const LayerConfig& layer() const { return config_.layer(layer_); }
  [[nodiscard]] Size layer_index() const { return layer_; }

  [[nodiscard]] Weight matrix(Role role, Size rows, Size cols, Size expert = -1) const;
  [[nodiscard]] Linear linear(Role role, Size rows, Size cols, bool bias = false) const;
  [[nodiscard]] Tensor table(Role role, Size rows, Size cols) const;
  [[nodiscard]] Tensor vector(Role role, Size size) const { return table(role, 0, size); }
  [[nodiscard]] Tensor bias(Role role, Size size) const;
  [[nodiscard]] Tensor zeros(Size rows, Size cols) const;
  [[nodiscard]] Norm norm(Role role, Size width, float epsilon) const {
    return {vector(role, width), epsilon};
  }

  // Cache streams are float32 at precision `exact`, and otherwise as these say. A layer
  // that shares entries and index keys gets the earlier layer's streams.

  // Float16 rows, one a token, within the layer's window if it has one.
  [[nodiscard]] CacheStream heads(Size width) const;
  // Entries that all heads share: int8 but for their RoPE part. Those that the layer's indexer, if
  // it has one, chooses from, or else those of a window. V4.1 is trained for the former in NVFP4.
  [[nodiscard]] CacheStream entries(Size width, Size stride) const;
  [[nodiscard]] CacheStream window(Size width) const;
  // In blocks of this format, or float16 where the width is no whole number of them.
  [[nodiscard]] CacheStream index_keys(Format format, Size stride) const;
  // The rows of an unfinished block of tokens, and `keep` before them. Never rounded.
  [[nodiscard]] CacheStream pending(Size width, Size block, Size keep) const;

 private:
  [[nodiscard]] Weight find(const WeightId& id, Size rows, Size cols) const;
  [[nodiscard]] Weight keep_matrix(const WeightId& id, Weight weight) const;
  [[nodiscard]] Tensor decode(const Weight& weight) const;
  [[nodiscard]] CacheStream declare(CacheStream stream) const;
  [[nodiscard]] CacheStream declare_shared(const CacheStream& stream, CacheStream& last) const;

  const ModelConfig& config_;
  WeightSource& source_;
  Precision precision_;
  WeightRegistry& registry_;
  Size layer_ = -1;
};

// Attention or a feed-forward network: [tokens, width] → [tokens, width]. It reads and writes in
// the carry what layers share.
class Sublayer {
 public:
  Sublayer() = default;
  Sublayer(const Sublayer&) = delete;
  Sublayer& operator=(const Sublayer&) = delete;
  virtual ~Sublayer() = default;

  // A hint that it runs on that many tokens after the sublayer before it.
  virtual void expect(Pass& /*pass*/, Size /*tokens*/) const {}
  virtual Tensor operator()(Pass& pass, Tensor x, Carry& carry) const = 0;
  // Of attention: only stores what later tokens will read of these.
  virtual void remember(Pass& /*pass*/, Tensor /*x*/, Carry& /*carry*/) const {}
  // Of a pipeline stage's first layer: stores the entries that it shares with an earlier stage.
  virtual void take_over(Pass& /*pass*/, const Carry& /*carry*/) const {}
};

std::unique_ptr<Sublayer> make_grouped_attention(const LayerBuilder& builder);
std::unique_ptr<Sublayer> make_latent_attention(const LayerBuilder& builder);
std::unique_ptr<Sublayer> make_compressed_attention(const LayerBuilder& builder);
std::unique_ptr<Sublayer> make_feed_forward(const LayerBuilder& builder);

}  // namespace kogia
