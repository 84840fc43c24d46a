#pragma once

// What an optimizer's kernels need to know, on any device.

#include <cstdint>

namespace kogia {

enum class OptimizerKind : std::uint8_t { sgd, adamw, muon };

// Each part's gradient is clipped on its own, so the indexer's loss moves nothing else.
enum ModelPart : std::uint8_t { model_part, indexer_part, model_parts };

// One step's constants, in the precision of the loops.
struct UpdateFactors {
  float clip = 1;
  float rate = 0;
  float keep = 1;  // of a weight, after decay
  float momentum = 0;
  float beta1 = 0;
  float beta2 = 0;
  float rest1 = 0;  // 1 − β
  float rest2 = 0;
  float epsilon = 0;
  float unbiased_rate = 0;
  float unbiased_deviation = 0;
};

// The moments of a rare token's row decay for ever, and subnormal numbers are a hundred times
// slower on many processors.
constexpr float least_moment = 1e-30F;
constexpr float least_variance = 1e-36F;

constexpr double muon_update_rms = 0.18;
// An expert that no token has chosen has no direction, and only decays.
constexpr double least_muon_squares = 1e-30;

// Sums go over pieces of this many values, whichever thread has them.
constexpr int update_piece = 1 << 14;

}  // namespace kogia
