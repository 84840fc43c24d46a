#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/chat/reply/reply_syntax.h"
#include "text/stop_strings.h"

namespace kogia::chat {

// Turns what has been read into events: it trims the newlines that belong to markup, and applies
// stop strings.
class ReplyEvents {
 public:
  ReplyEvents(const ReplySyntax& syntax, std::vector<std::string> stop_strings);

  void reasoning(std::string_view text);
  void content(std::string_view text);
  // A call's markup has come, which ends a paragraph. `words`, of a call that is not passed on,
  // become the next.
  void markup(std::string_view words);
  void call(ToolCall call);

  void finish();
  std::vector<ReplyEvent> take() { return std::exchange(events_, {}); }

  [[nodiscard]] const std::optional<std::string>& stopped_at() const { return stops_.matched(); }
  [[nodiscard]] const Message& message() const { return message_; }

 private:
  void add(ReplyEvent::Kind kind, std::string_view text);
  void release_content(std::string_view text);

  const ReplySyntax& syntax_;
  StopStrings stops_;
  std::vector<ReplyEvent> events_;
  Message message_{.role = ChatRole::assistant};
  std::string reasoning_held_;  // newlines that may turn out to be markup
  std::string content_held_;
  bool after_markup_ = false;
};

// What makes the text that follows `before` a paragraph of its own.
std::string_view paragraph_break(std::string_view before);

}  // namespace kogia::chat
