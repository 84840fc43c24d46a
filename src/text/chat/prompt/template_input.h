#pragma once

#include <nlohmann/json.hpp>
#include <vector>

#include "kogia/chat.h"
#include "text/chat/call_style.h"
#include "text/chat/json_text.h"
#include "text/chat/prompt/prompt_text.h"
#include "text/jinja/template.h"

namespace kogia::chat {

// What a template can be given.
struct TemplateCaps {
  bool shows_system = true;
  bool keeps_system_in_place = true;  // a later message of the system's
  bool lists_tools = true;
  bool takes_no_tools = true;       // as None, like transformers; otherwise it gets an empty list
  bool takes_several_calls = true;  // in one message
  bool wants_objects = true;        // a call's arguments as an object, not as its text
  // DeepSeek's templates up to V3.1 leave a lone call open, drop calls that have content, or open
  // only the first turn's. So calls in this style reach them as content.
  const CallStyle* calls_as_content = nullptr;
  // One that knows nothing of tools gets their calls in that way too, and results as the user's.
  bool knows_tools = true;
  // V4.1's takes a `response_format` in its first message, and `tools` in later ones.
  bool has_v41_layout = false;
  // Kimi's tokenizers sort the tools' keys, and K2.5's also declares them in `tools_ts_str`.
  bool sorts_tools = false;
  bool takes_typescript = false;
};

// A normalized conversation as a template's untrusted variables.
class TemplateInput {
 public:
  TemplateInput(const Conversation& conversation, const TemplateCaps& caps);

  // The prompt, from what the template rendered.
  [[nodiscard]] PromptText prompt(const std::vector<jinja::Piece>& pieces) const;

  nlohmann::ordered_json variables;
  KeyOrder schema_order = KeyOrder::given;

 private:
  // A variable is trusted as a whole or not at all. So a text that has both kinds is kept here, and
  // the template gets its number, as trusted text that no message can forge.
  nlohmann::ordered_json placeholder(PromptText text);
  void add_tools(const std::vector<Tool>& tools);
  [[nodiscard]] nlohmann::ordered_json tool_value(const Tool& tool) const;
  nlohmann::ordered_json message_value(const Message& message);
  void add_call_by_call(const Message& caller, std::span<const Message>& rest,
                        nlohmann::ordered_json& values);
  nlohmann::ordered_json results_value(std::span<const Message>& rest);
  nlohmann::ordered_json message_values(const Conversation& conversation);

  TemplateCaps caps_;
  std::vector<PromptText> kept_;
};

}  // namespace kogia::chat
