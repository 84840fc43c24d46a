#pragma once

#include <functional>

#include "model/transformer.h"
#include "runtime/carry_observer.h"

namespace kogia {

// Gets the share of a pass that is done, often. It may throw to stop the pass.
using ProgressFn = std::function<void(double share)>;

// The tokens of one forward call, and the layers that they go through.
struct TokenBatch {
  std::span<const Segment> segments;
  Interval layers;
  ProgressFn on_progress{};
  CarryObserver* observer = nullptr;  // only for one rank, and if all the tokens are wanted
  Tensor ids{};  // likewise, for a step that is queued ahead: the real ones, on the backend
};

// This rank's pass over a batch, from `carry` or without one from the ids. Gives the wanted tokens'
// carry, which lasts as long as the step. The caller advances the caches.
Carry run_layers(const StepScope& step, const Transformer& model, const TokenBatch& batch,
                 std::optional<Carry> carry = {}, const ExpertParallelGroup* ep_group = nullptr);

}  // namespace kogia
