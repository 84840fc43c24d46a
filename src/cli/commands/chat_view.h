#pragma once

#include <cstdint>
#include <optional>

#include "cli/commands/chat_model.h"

namespace kogia::cli {

// What a chat writes to standard output.
class ChatView {
 public:
  enum class Style : std::uint8_t {
    terminal,  // dimmed thinking, the answer, and its figures
    plain,     // the answer alone
    json,      // one object for each answer
  };

  explicit ChatView(Style style) : style_(style) {}

  // The end of a reopened conversation.
  void recall(const Transcript& transcript) const;
  void add(const ReplyEvent& event);
  void finish(const Answer& answer, Size context);

 private:
  Style style_;
  std::optional<ReplyEvent::Kind> last_kind_;  // of this answer
  bool line_is_open_ = false;
};

}  // namespace kogia::cli
