#pragma once

#include "base/integers.h"
#include "kogia/scheduler.h"

namespace kogia {

constexpr Size usual_streams = 64;

struct Prompted {
  std::vector<TokenId> prompt;
  GenerateOptions options;
};

// Runs them through one scheduler, in shared passes. Neighbours with the same prompt read it once.
// Nothing is kept for a later call, so the weights may change between two. `done` may throw.
std::vector<Generation> generate_all(
    const Model& model, std::span<const Prompted> requests,
    const std::function<void(Size)>& done = [](Size /*count*/) {}, Size streams = usual_streams);

// A reply's text, without the token that ended it.
std::string reply_text(const Generation& reply, const Tokenizer& tokenizer);
// Whether its last words are <think>.
bool opens_thought(std::span<const TokenId> prompt, const Tokenizer& tokenizer);

}  // namespace kogia
