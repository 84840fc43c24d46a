#pragma once

// What training asks of a pass besides its logits, and what it learns about it.

#include <cstdint>
#include <functional>
#include <vector>

#include "tensor/view.h"

namespace kogia {

enum class IndexerStage : std::uint8_t {
  off,      // attention sees every entry, and the indexer learns nothing
  warm_up,  // attention sees every entry, and the indexer learns to rank them all
  sparse,   // attention sees the indexer's choice, and the indexer learns to rank that
  fixed,    // attention sees the indexer's choice, and the indexer learns nothing
};

// Attention's mass on the indexed entries, summed over heads, tokens and layers, and the part of it
// that a quarter of each token's entries holds, for three ways to choose the quarter.
struct IndexerRecall {
  double all = 0;
  double best = 0;
  double indexer = 0;
  double recent = 0;
};

// Losses are in nats a target, before their weights. Drafters count as further layers.
struct Measurements {
  Size targets = 0;
  double loss = 0;          // the next token's cross-entropy alone
  double drafter_loss = 0;  // the mean over depths
  double balance_loss = 0;  // Σ fₑ·Pₑ, summed over layers with learned routers: 1 each if even
  double indexer_loss = 0;                     // KL, summed over layers
  std::vector<std::vector<Size>> expert_load;  // [layer][expert]: tokens; empty for a dense layer
  IndexerRecall recall;                        // only from `evaluate` at IndexerStage::warm_up

  // These are there if the objective asks for them.
  std::vector<float> losses;         // of each input of the batch; 0 without a target
  std::vector<std::int32_t> routes;  // [inputs, layers, chosen]
  // Sums of squares of the residual that leaves each layer, and of its gradient.
  std::vector<double> residual_squares, gradient_squares;
};

struct TrainContext {
  IndexerStage indexer = IndexerStage::sparse;
  float token_share = 0;  // one token's weight in the batch's auxiliary losses
  float balance_weight = 0;
  Measurements* measurements = nullptr;
  // So many of the first layers keep only their input, and run again in the backward pass.
  Size recomputed_layers = 0;
  bool recomputes_attention = false;  // within those, so that one sublayer's values live at a time
  std::function<void(Size layer, IndexView experts)> take_routes{};
};

}  // namespace kogia
