#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "chat/reply_syntax.h"
#include "text/stop_strings.h"

namespace kogia::chat {

// Turns what the readers find into events: it trims the newlines that belong to markup, applies
// stop strings and keeps count of calls.
class ReplyEvents {
 public:
  // Calls that were written while thinking are read twice, so that reasoning still comes first.
  enum class Filter : std::uint8_t { none, text_as_reasoning, calls_only };

  ReplyEvents(const ReplySyntax& syntax, std::vector<std::string> stop_strings);

  void reasoning(std::string_view text);
  void content(std::string_view text);
  // Calls' markup has come, so white space up to the next content is not content.
  void markup();
  // Whether nothing but white space has followed the last markup.
  [[nodiscard]] bool after_markup() const { return after_markup_; }

  // A call with no name, or one too many, is dropped with its arguments.
  void start_call(std::string_view name);
  void arguments(std::string_view text);
  void end_call();
  // Nothing more is reported if the call had been started.
  void abandon_call();

  void finish();
  std::vector<ReplyEvent> take() { return std::exchange(events_, {}); }

  [[nodiscard]] const std::optional<std::string>& stopped_at() const { return stops_.matched(); }
  [[nodiscard]] const Message& message() const { return message_; }

  Filter filter = Filter::none;

 private:
  [[nodiscard]] bool over() const { return abandoned_ || stops_.stopped(); }
  void add(ReplyEvent::Kind kind, std::string_view text);
  void release_content(std::string_view text);

  const ReplySyntax& syntax_;
  StopStrings stops_;
  std::vector<ReplyEvent> events_;
  Message message_{.role = ChatRole::assistant};
  std::optional<ToolCall> call_;
  std::string reasoning_held_;  // newlines that may turn out to be markup
  std::string content_held_;
  bool after_markup_ = false;
  bool abandoned_ = false;
};

// Adds `text` to `held`, and takes all of that but up to `count` newlines at its end.
std::string hold_newlines(std::string& held, std::string_view text, std::size_t count);

}  // namespace kogia::chat
