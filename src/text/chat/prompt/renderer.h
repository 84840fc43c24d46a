#pragma once

#include <array>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kogia/chat.h"
#include "text/chat/call_style.h"
#include "text/chat/json_text.h"
#include "text/chat/prompt/prompt_text.h"
#include "text/encoder_texts.h"

namespace kogia::chat {

// By ReasoningEffort.
inline constexpr std::array effort_names = {"low", "medium", "high", "max", "xhigh"};

// Where a prompt leaves off.
enum class Opening : std::uint8_t {
  thinking,
  either,  // the model may open its thinking itself
  answer,
};

struct Rendering {
  PromptText text;
  Opening opening = Opening::answer;
  KeyOrder schema_order = KeyOrder::given;  // in which the text shows the tools' schemas
};

// Writes conversations in one format.
class Renderer {
 public:
  Renderer() = default;
  Renderer(const Renderer&) = delete;
  Renderer& operator=(const Renderer&) = delete;
  virtual ~Renderer() = default;

  // `conversation` has been normalized, and has nothing that the fields below rule out. It opens a
  // turn of the assistant unless its ending is `closed`.
  [[nodiscard]] virtual Rendering render(const Conversation& conversation) const = 0;

  std::string name;
  std::vector<TokenId> end_ids;
  const CallStyle* calls = nullptr;  // null if it cannot use tools
  std::string calls_error;           // of a template that lists tools and fails on their calls
  bool numbers_each_turn = false;    // its calls' numbers start again in every turn
  bool thinks = false;
  bool pads_thinking = false;  // with newlines inside the tags and after them
  // White space that the format has before an answer, and leaves for the model to write.
  std::string answer_lead;
  // Markup in the same place, such as an empty thought.
  std::string before_answer;
  // The bytes that a template's `generation` block holds before a reply, and after its end token.
  Size learned_of_opening = 0;
  Size learned_after_end = 0;
  bool has_v4_roles = false;  // reminders, tasks, and tools in a message
  // The system may speak anywhere and bring tools, and tools are listed as V4.1's encoder does.
  bool has_v41_layout = false;
  // By the effort that is asked for, the nearest that the format has.
  std::array<ReasoningEffort, effort_names.size()> efforts = {
      ReasoningEffort::low, ReasoningEffort::medium, ReasoningEffort::high, ReasoningEffort::max,
      ReasoningEffort::max};

 protected:
  void read_as(ReasoningEffort level, std::initializer_list<ReasoningEffort> asked) {
    for (const ReasoningEffort effort : asked) efforts[static_cast<int>(effort)] = level;
  }

  void take_v41_layout() {
    has_v41_layout = true;
    read_as(ReasoningEffort::high, {ReasoningEffort::medium, ReasoningEffort::xhigh});
  }
};

// What V4.1 is shown of a JSON reply's form.
inline std::string_view v41_response_format(const Conversation& conversation) {
  if (conversation.response_format == ResponseFormat::json_object)
    return R"({"type": "json_object"})";
  return conversation.response_schema;
}

// Errors name `origin`.
std::unique_ptr<Renderer> encoder_renderer(EncoderTexts texts, const Tokenizer& tokenizer,
                                           const std::string& origin);
// `tokens` are the template's variables such as `bos_token`.
std::unique_ptr<Renderer> template_renderer(std::string_view source,
                                            const std::map<std::string, std::string>& tokens,
                                            const Tokenizer& tokenizer, const std::string& origin);

}  // namespace kogia::chat
