#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "chat/reply_events.h"

namespace kogia::chat {

// Reads an answer, cut into markers and the text between them, and reports its content and calls.
class CallReader {
 public:
  CallReader() = default;
  CallReader(const CallReader&) = delete;
  CallReader& operator=(const CallReader&) = delete;
  virtual ~CallReader() = default;

  // None begins another.
  [[nodiscard]] virtual std::vector<std::string_view> markers() const = 0;
  virtual void marker(std::string_view marker) = 0;
  virtual void text(std::string_view text) = 0;
  virtual void finish(bool cut_short) = 0;
  [[nodiscard]] virtual bool in_call() const = 0;
};

std::unique_ptr<CallReader> dsml_reader(const ReplySyntax& syntax, ReplyEvents& events);
// For the other styles, and for none.
std::unique_ptr<CallReader> json_call_reader(const ReplySyntax& syntax, ReplyEvents& events);

}  // namespace kogia::chat
