#pragma once

// Tiny models that between them use every op, with awkward shapes and weights that all matter.

#include <cmath>
#include <deque>
#include <random>
#include <string>

#include "backend/cpu/cpu_backend.h"
#include "model/objective.h"

namespace kogia::test {

inline ModelConfig small_config(const std::string& kind) {
  const auto has = [&](const char* word) { return kind.find(word) != std::string::npos; };
  ModelConfig config;
  config.vocabulary = 23;
  config.width = 10;
  config.context = 4096;
  config.norm_epsilon = 1e-6F;
  config.attention = {.heads = 6,
                      .head_width = 6,
                      .value_width = 6,
                      .query_rank = 7,
                      .latent_rank = 5,
                      .output_groups = 2,
                      .output_rank = 3,
                      .scale = 0.4F,
                      .inner_norm_epsilon = 1e-6F};
  config.indexer = {9, 6, 4};
  config.feed_forward = {.dense_width = 11, .expert_width = 5, .shared_width = 4};
  config.router = {.experts = 4, .chosen = 2, .scale = 1.5F};
  LayerConfig layer{.rope = {{0.9, 0.07}, 1.2F, !has("gqa")}};
  if (has("gqa")) {
    layer.kv_heads = 2;
    config.layers = {layer, layer};
    config.layers[1].window = 5;
    config.attention.input_bias = config.attention.output_bias = config.feed_forward.bias = true;
    config.attention.head_norms = has("normed");
    config.tied_head = true;
  } else if (has("v41")) {
    layer.attention = AttentionKind::compressed;
    layer.feed_forward = FeedForwardKind::experts;
    layer.window = 5;
    layer.indexed = true;
    config.layers.assign(5, layer);
    for (Size i = 0; i < 5; ++i) {
      config.layers[i].compress_ratio = i < 2 ? 2 : 1;
      config.layers[i].shares_entries = i != 0 && i != 2;
      config.layers[i].shares_choice = i == 1 || i == 4;
      // With five routers, nearly every text would be next to a tie.
      if (i % 4 != 0) config.layers[i].feed_forward = FeedForwardKind::dense;
    }
    // The candidates hold three or four entries, so at times fewer than the indexer's top k.
    config.layers[2].candidates = Candidates::finds;
    config.layers[3].candidates = Candidates::within;
    config.indexer.candidate_blocks = 2;
    config.indexer.candidate_block = 2;
    config.layers[1].engram = {{5, 7, 11, 13}, {76632096046245, 4839876093313, 35959672319349}};
    config.engram = {.ngram = 3, .heads = 2, .head_width = 3, .pad_id = 2, .mapped_vocabulary = 17};
    for (TokenId id = 0; id < config.vocabulary; ++id) config.engram.token_map.push_back(id % 17);
    config.attention.csa2 = true;
    config.hyper = {3, 20, 1e-6F, true, true};
    config.router.score = RouterScore::sqrt_softplus;
  } else if (has("v4")) {
    layer.attention = AttentionKind::compressed;
    layer.feed_forward = FeedForwardKind::experts;
    layer.window = 5;
    config.layers = {layer, layer};
    config.layers[0].feed_forward = FeedForwardKind::hashed_experts;
    config.layers[0].compress_ratio = 2;
    config.layers[0].indexed = true;
    config.layers[1].compress_ratio = 7;
    config.hyper = {3, 20, 1e-6F, !has("unconstrained")};
    config.feed_forward.limit = has("clamped") ? 1 : 0;
    config.router.score = RouterScore::sqrt_softplus;
  } else {
    layer.attention = AttentionKind::latent;
    layer.feed_forward = FeedForwardKind::experts;
    layer.indexed = has("v32");
    config.layers = {layer};
    config.attention.value_width = 3;
    config.attention.query_rank = has("v32") ? 7 : 0;
    if (has("expanded")) config.attention.latent_rank = 13;  // too wide to absorb in training
    config.router.score = has("v32") ? RouterScore::sigmoid : RouterScore::softmax;
  }
  config.router.biased = config.router.normalised = config.router.score != RouterScore::softmax;
  config.post_norm = has("post");
  if (has("post")) config.positions = AddedPositions::sinusoidal;
  if (has("mtp")) config.drafters = {layer, layer};
  return config;
}

class SmallModel : WeightSource {
 public:
  struct Parameter {
    WeightId id;
    std::vector<float> values;
    std::vector<float> gradient;
  };

  // Parameters whose index is `frozen` modulo 2 get no gradient.
  explicit SmallModel(const ModelConfig& config, int frozen = -1)
      : frozen_parity(frozen), model(config, *this, Precision::exact, true) {}

  // From zero.
  Measurements gradients(std::span<const Excerpt> batch, const Objective& objective,
                         int threads = 1, const Kernels& kernels = default_kernels()) {
    for (Parameter& parameter : parameters) std::ranges::fill(parameter.gradient, 0.0F);
    CpuBackend cpu(kernels, threads, Precision::exact);
    return add_gradients(cpu, model, batch, objective);
  }

  [[nodiscard]] std::vector<float> all_gradients() const {
    std::vector<float> all;
    for (const Parameter& one : parameters)
      all.insert(all.end(), one.gradient.begin(), one.gradient.end());
    return all;
  }

  int frozen_parity;
  std::mt19937 random{5};
  std::deque<Parameter> parameters;
  std::vector<std::int32_t> table;
  Transformer model;

 private:
  Weight find(const WeightId& id, Size rows, Size cols) override {
    const Size count = std::max<Size>(rows, 1) * cols;
    if (id.role == Role::router_table) {
      for (Size i = 0; i < count; ++i) table.push_back(static_cast<std::int32_t>(i * 3 % 4));
      return {Format::i32, rows, cols, std::as_bytes(std::span(table)).data()};
    }
    Parameter& parameter = parameters.emplace_back(Parameter{id, {}, std::vector<float>(count)});
    const bool is_factor = is_norm(id.role) || id.role == Role::engram_query_weight ||
                           id.role == Role::engram_key_weight;
    const float middle = is_factor && !id.bias ? 1 : 0;
    const float reach = rows == 0 ? 0.6F : 1.7F / std::sqrt(static_cast<float>(cols));
    for (Size i = 0; i < count; ++i) {
      parameter.values.push_back(middle + reach * (static_cast<float>(random() % 2001) / 1000 - 1));
    }
    const bool is_frozen = (std::ssize(parameters) - 1) % 2 == frozen_parity;
    return {Format::f32, std::max<Size>(rows, 1),
            cols,        std::as_bytes(std::span(parameter.values)).data(),
            {},          is_frozen ? nullptr : parameter.gradient.data()};
  }
};

}  // namespace kogia::test
