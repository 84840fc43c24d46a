#pragma once

// Group relative policy optimization. For a token of an answer with advantage A, let ρ = π / π_old
// and u = π_ref / π. Its loss is β · k − M · min(ρ · A, clamp(ρ, 1 − ε, 1 + ε) · A).
//
//         A                   k                    M
//   R1    (R − mean) / std    u − ln u − 1         1
//   V3.2  R − mean            ρ · (u − ln u − 1)   0 if A < 0 and the mean of ln(π_old / π) > δ

#include <span>
#include <vector>

#include "train/recipe/recipe.h"

namespace kogia {

// For the rewards of one prompt's answers.
std::vector<double> group_advantages(std::span<const double> rewards, const GrpoRecipe& recipe);

// The cross-entropies of an answer's tokens. An empty list is the same as `policy`.
struct AnswerLosses {
  std::span<const float> policy, old, reference;
};

struct GrpoTerms {
  double loss = 0;
  double kl = 0;
};

// Gives the means over the answer's tokens, which are those whose weight is not 0. Each weight
// becomes `share` times that loss's slope in its token's cross-entropy.
GrpoTerms weigh_answer(std::span<float> weights, const AnswerLosses& losses, double advantage,
                       double share, const GrpoRecipe& recipe);

}  // namespace kogia
