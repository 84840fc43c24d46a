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
};

}  // namespace kogia
