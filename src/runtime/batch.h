#pragma once

#include <functional>

#include "model/transformer.h"

namespace kogia {

// Gets the share of a pass that is done, often. It may throw to stop the pass.
using ProgressFn = std::function<void(double share)>;

// The tokens of one forward call, and the layers that they go through.
struct TokenBatch {
  std::span<const Segment> segments;
  std::span<const TokenId> ids;
  Interval layers;
  Observer* observer = nullptr;  // only for one rank, and if all the tokens are wanted
};

Size wanted_tokens(std::span<const Segment> segments);

// Writes the wanted tokens' streams after the batch's layers. Only they go through the last
// feed-forward network, which remembers nothing. `streams` are those before the layers, and are
// overwritten; empty ones stand for the embeddings. Both are in the host's memory. The caller
// advances the caches.
void run_layers(Device& device, const Transformer& model, const TokenBatch& batch, Tensor streams,
                Tensor out, const ProgressFn& on_progress,
                const ExpertParallelGroup* ep_group = nullptr);

}  // namespace kogia
