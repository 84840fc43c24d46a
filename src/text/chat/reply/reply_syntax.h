#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "kogia/chat.h"
#include "text/chat/prompt/renderer.h"

namespace kogia {
namespace chat {
class CallGrammar;
}

// What a reply to one prompt can hold.
struct ReplySyntax {
  Tokenizer tokenizer;
  std::vector<TokenId> end_ids{};
  chat::Opening opening = chat::Opening::answer;
  bool answer_begun = false;  // by a prefill
  std::string answer_lead{};  // as Renderer's
  bool thinks = false;
  bool pads_thinking = false;
  std::optional<Size> thinking_budget{};   // only for an answer in free text
  const chat::CallStyle* calls = nullptr;  // null if all of the answer is text
  bool calls_alone = false;                // no call follows text
  Size most_calls = 0;
  std::map<std::string, Tool> tools{};                      // those that may be called
  std::shared_ptr<const chat::CallGrammar> call_grammar{};  // null if nothing is to be checked
};

}  // namespace kogia
