#include "text/chat/prompt/prefill.h"

#include "base/fail.h"
#include "text/chat/json_text.h"

namespace kogia::chat {
namespace {

// Callers write "<think>" to make a model think, and close it at once to stop that.
Prefill read_prefill(const Message& message, const Renderer& format) {
  Prefill prefill{.reaches_answer = !message.content.empty(), .answer = message.content};
  if (!message.reasoning.empty()) prefill.thought = message.reasoning;
  std::string_view text = trimmed_start(message.content, white_space);
  if (!format.thinks || !text.starts_with(think_open)) return prefill;

  text.remove_prefix(think_open.size());
  const std::size_t close = text.find(think_close);
  const std::string_view padding = format.pads_thinking ? "\n" : "";
  if (close == std::string_view::npos) {
    return {.thought = std::string(trimmed_start(text, padding))};
  }
  if (!prefill.thought) prefill.thought = trimmed(text.substr(0, close), padding);
  prefill.answer = trimmed_start(text.substr(close + think_close.size()), "\n");
  return prefill;
}

}  // namespace

Prefill take_prefill(Conversation& conversation, const Renderer& format) {
  if (conversation.ending != Ending::prefill) return {};
  const Message& last = conversation.messages.back();
  if (!last.tool_calls.empty()) fail("a message with tool calls cannot be continued");
  Prefill prefill = read_prefill(last, format);
  conversation.messages.pop_back();
  if (!prefill.answer.empty() && conversation.response_format != ResponseFormat::text) {
    fail("an answer that has been begun cannot be held to a JSON format: leave out one of the two");
  }
  if (prefill.thought &&
      !(prefill.reaches_answer && trimmed(*prefill.thought, white_space).empty()))
    conversation.thinking = true;
  return prefill;
}

void append_prefill(const Prefill& prefill, const Renderer& format, Rendering& rendering) {
  const bool padded = format.pads_thinking;
  if (rendering.opening == Opening::either && prefill.thought) {
    rendering.text.markup(format.answer_lead).markup(think_open).markup(padded ? "\n" : "");
    rendering.opening = Opening::thinking;
  }
  if (rendering.opening == Opening::thinking) rendering.text.text(prefill.thought.value_or(""));
  if (!prefill.reaches_answer) return;
  if (rendering.opening == Opening::thinking) {
    rendering.text.markup(padded ? "\n</think>\n\n" : think_close);
  } else {
    rendering.text.markup(format.answer_lead);
    // A format that has been told not to think has written its empty thought.
    if (rendering.opening == Opening::either || !format.thinks)
      rendering.text.markup(format.before_answer);
  }
  rendering.text.text(prefill.answer);
  rendering.opening = Opening::answer;
}

}  // namespace kogia::chat
