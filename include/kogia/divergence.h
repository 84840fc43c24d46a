#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kogia/model.h"

namespace kogia {

// How far a model's predictions are from a reference's. The lists have an item for each token after
// the first, as Model::score has.
struct Divergence {
  // KL(reference ‖ model) = Σ p · (log p − log q) in nats, where p is the reference's.
  std::vector<double> kl;
  double mean_kl = 0;
  double top1_agreement = 0;  // the share of tokens at which both have the same likeliest token
  std::vector<float> logprobs;
  std::vector<float> reference_logprobs;
};

// Runs both on `ids` in turns, so that it holds at most 256 MiB of logits whatever the length.
// Vocabularies of different sizes are an Error.
Divergence measure_divergence(Model& model, Model& reference, std::span<const std::int32_t> ids,
                              const ProgressCallback& progress = ignore_progress);

}  // namespace kogia
