#pragma once

#include <functional>

#include "server/api.h"

namespace kogia::server {

// The `n` choices for each prompt of a completion or a chat, and the limits on them all.
class Choices {
 public:
  static constexpr Size most_prompt_tokens = 16'000'000;

  // A choice that `has_grammar` compiles its own, so there may be fewer.
  Choices(const Field& body, Size prompts, bool has_grammar, Size most_tokens = most_prompt_tokens);

  [[nodiscard]] Size copies() const { return copies_; }
  // Calls `make` for each choice of the prompt in `field`. They get consecutive seeds.
  void add(const Field& field, Work& work, const std::function<GenerationRequest()>& make);

 private:
  Size copies_;
  Size most_tokens_;
  Size tokens_ = 0;
};

}  // namespace kogia::server
