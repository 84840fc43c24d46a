#pragma once

#include <map>
#include <string>

#include "chat/renderer.h"
#include "kogia/chat.h"

namespace kogia {

// What a reply to one prompt can hold.
struct ReplySyntax {
  // Whether a parameter is a string, for those whose schema settles it.
  using Parameters = std::map<std::string, bool>;

  Tokenizer tokenizer;
  std::vector<TokenId> end_ids{};
  chat::Opening opening = chat::Opening::answer;
  bool answer_begun = false;  // by a prefill
  bool thinks = false;
  bool pads_thinking = false;
  const chat::CallStyle* calls = nullptr;  // null if all of the answer is text
  Size most_calls = 0;
  std::map<std::string, Parameters> tools{};
};

}  // namespace kogia
