#pragma once

// The training loss, on the same forward pass as inference.

#include "base/excerpt.h"
#include "model/transformer.h"
#include "ops/lesson.h"

namespace kogia {

struct Objective {
  float drafter_weight = 0;
  float balance_weight = 0;
  IndexerStage indexer = IndexerStage::sparse;
  Size micro_tokens = 1024;  // excerpts are read in groups of at most this many tokens, or alone
  bool recompute =
      false;  // keeps only each layer's input, and runs the layer again for its gradient
};

// Adds to the weights' gradients that of
//   loss + drafter_weight · drafter_loss + balance_weight · balance_loss + indexer_loss,
// with means over the whole batch, however it is grouped. The bits do not depend on threads or on
// `recompute`. The model's weights are f32, each with a gradient but for router tables and biases.
Measurements add_gradients(Device& device, const Transformer& model, std::span<const Excerpt> batch,
                           const Objective& objective);

// The same measurements without gradients.
Measurements evaluate(Device& device, const Transformer& model, std::span<const Excerpt> batch,
                      const Objective& objective);

}  // namespace kogia
