#pragma once

#include <span>

#include "base/integers.h"

namespace kogia {

// Part of one document, read from position 0 with no past. The first `inputs` tokens are read.
// Each is scored on the next token, and at drafter depth d on the token d further, where `tokens`
// has one.
struct Excerpt {
  std::span<const TokenId> tokens;
  Size inputs = 0;
  // Empty for the mean over the batch's targets. Otherwise each input's weight in the loss, where 0
  // leaves it without a target.
  std::span<const float> weights{};
  // Unless empty, these experts replace the routers' choice: [inputs, layers, chosen].
  std::span<const std::int32_t> routes{};
};

inline Size inputs_of(std::span<const Excerpt> excerpts) {
  Size inputs = 0;
  for (const Excerpt& excerpt : excerpts) inputs += excerpt.inputs;
  return inputs;
}

}  // namespace kogia
