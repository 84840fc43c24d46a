#pragma once

#include <optional>
#include <string>

#include "text/chat/prompt/renderer.h"

namespace kogia::chat {

// The start of a reply, which the caller has written.
struct Prefill {
  std::optional<std::string> thought{};
  bool reaches_answer = false;  // so any thought has ended
  std::string answer{};
};

// Takes the message that the reply is to continue, if there is one. Its thought switches thinking
// on.
Prefill take_prefill(Conversation& conversation, const Renderer& format);

// It is written as the model would have written it after the prompt.
void append_prefill(const Prefill& prefill, const Renderer& format, Rendering& rendering);

}  // namespace kogia::chat
