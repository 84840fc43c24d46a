#pragma once

// The training loss, on the same forward pass as inference.

#include "base/excerpt.h"
#include "model/transformer.h"

namespace kogia {

class Ranks;

constexpr Size before_all_layers = -1;

struct Objective {
  float drafter_weight = 0;
  float balance_weight = 0;
  IndexerStage indexer = IndexerStage::sparse;
  Size micro_tokens = 1024;  // excerpts are read in groups of at most this many tokens, or alone
  // Keeps only each layer's input, and runs the layer again for its gradient.
  bool recompute = false;
  // Otherwise as many layers do that as keep a pass's values under about this many bytes; 0 for
  // none.
  Size activation_bytes = 0;
  // If set, in place of that: the number of layers whose values there is room for.
  Size fitting_layers = 0;
  bool trains_drafters = true;
  bool shares_experts = true;  // among the ranks; otherwise each has them all
  float temperature = 1;
  bool distills = false;  // a token's loss is its KL divergence from the teacher
  // What to measure besides.
  bool gives_losses = false;
  bool gives_routes = false;
  bool gives_squares = false;

  bool operator==(const Objective&) const = default;
};

// How many of the first layers run again, if there is room for the values of `fitting`. More than
// `layers` stands for all.
Size recomputed_layers(const Objective& objective, Size layers, Size fitting);

// Adds to the weights' gradients that of
//   loss + drafter_weight · drafter_loss + balance_weight · balance_loss + indexer_loss,
// with means or the excerpts' weights over the whole batch, however it is grouped. The bits do not
// depend on threads or on `recompute`. Frozen weights may have any format, and get no gradient.
// DSpark's loss is ops/loss.h's draft_loss, and moves only DSpark's own weights.
//
// All `ranks` call this with the whole batch, and each reads a share of its excerpts. Gradients and
// measurements, but for `targets`, are then parts to be summed over the ranks. An expert's holder
// gets all of its gradient. `finished(layer)` is called in the last backward pass, from the last
// layer to the first, as soon as nothing more will be added to that layer's gradients. Then it
// is called with `before_all_layers`, and only after that does the host wait for a device.
Measurements add_gradients(Backend& backend, const Transformer& model,
                           std::span<const Excerpt> batch, const Objective& objective,
                           Ranks* ranks = nullptr,
                           const std::function<void(Size layer)>& finished = {},
                           const Transformer* teacher = nullptr);

// The same measurements without gradients.
Measurements evaluate(Backend& backend, const Transformer& model, std::span<const Excerpt> batch,
                      const Objective& objective, Ranks* ranks = nullptr,
                      const Transformer* teacher = nullptr);

}  // namespace kogia
