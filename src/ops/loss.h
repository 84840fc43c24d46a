#pragma once

#include "ops/matmul/matmul.h"

namespace kogia {

// In both losses, the logits exist for a few rows at a time.

// A teacher's last states for the same rows, and its head.
struct TeacherRows {
  Tensor states;
  const Linear* head = nullptr;
};

// The job for the logits head(states). Its losses are there after the backward pass, if there is
// one, and Backend::wait().
void token_loss(Pass& pass, Tensor states, const Linear& head, const TokenLossJob& job,
                const TeacherRows& teacher = {});

// Adds the squares of a layer's result and of its gradient to the measurements, if they have room.
void measure_residual(Pass& pass, Tensor residual, Size layer);

// Gives a drafter's loss its operands for some rows, and leaves the targets and shares empty.
using DraftRows = std::function<DraftLossJob(Size first, Size count)>;

// Adds to `sum` the rows' losses times their `shares`, and on a tape `weight` times that to the
// loss. With q the drafter's distribution and ℓ its L1 distance from the model's, a row's loss is
//   0.1 · −log q(target) + 0.9 · ℓ + the binary cross-entropy of its confidence against 1 − ℓ/2.
// No gradient goes through that last target, or into the model's logits.
void draft_loss(Pass& pass, Size vocabulary, const DraftRows& rows,
                std::span<const TokenId> targets, std::span<const float> shares, float weight,
                double& sum);

}  // namespace kogia
