#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "text/chat/reply/reply_syntax.h"

namespace kogia::chat {

// Reads one call, which has been cut into tags and the text between them.
class CallParser {
 public:
  CallParser() = default;
  CallParser(const CallParser&) = delete;
  CallParser& operator=(const CallParser&) = delete;
  virtual ~CallParser() = default;

  // Each returns the bytes that it takes, which are all of them unless the call has ended.
  virtual std::size_t tag(std::string_view tag) = 0;
  virtual std::size_t text(std::string_view text) = 0;

  // Nothing unless all of it has come, and it is well formed.
  [[nodiscard]] virtual std::optional<ToolCall> call() const = 0;
  // What the model wrote, without the markup.
  [[nodiscard]] virtual std::string words() const = 0;

  bool ended = false;
  bool bare = false;    // no tag came before it
  bool certain = true;  // false while a bare object may be an answer in JSON
};

// `invoke` is the call's first tag.
std::unique_ptr<CallParser> dsml_parser(const ReplySyntax& syntax, std::string_view invoke);
// For the other styles, from after the first tag.
std::unique_ptr<CallParser> json_call_parser(const ReplySyntax& syntax, bool bare);

// A DSML tag's element, with a slash before it if the tag closes it.
std::string dsml_element(std::string_view tag);

}  // namespace kogia::chat
