#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/chat/reply/json_scanner.h"
#include "text/chat/reply/reply_syntax.h"

namespace kogia::chat {

// Reads one call in any style, which has been cut into tags and the text between them. Arguments in
// a JSON object are passed on as the model wrote them. A value that is left open ends where the
// next argument begins.
class CallParser {
 public:
  // `first_tag` opened the call, unless that is one JSON object. No tag came before a `bare` one.
  CallParser(const ReplySyntax& syntax, std::string_view first_tag, bool bare);

  // Each returns the bytes that it takes, which are all of them unless the call has ended.
  std::size_t tag(std::string_view tag);
  std::size_t text(std::string_view text);

  // Nothing unless all of it has come, and it is well formed.
  [[nodiscard]] std::optional<ToolCall> call() const;
  // What the model wrote, without the markup.
  [[nodiscard]] std::string words() const;

  [[nodiscard]] bool has_ended() const { return ended_; }
  [[nodiscard]] bool is_bare() const { return bare_; }
  // False while a bare object may be an answer in JSON.
  [[nodiscard]] bool is_certain() const { return certain_; }

 private:
  enum class Place : std::uint8_t { outside, key, before_value, value };

  struct Argument {
    std::string key{};
    std::optional<bool> is_string{};  // if the model has said so
    std::string value{};
  };

  [[nodiscard]] bool is_text(std::string_view tag) const;
  void open_argument(std::string_view tag);
  void end_open_value();
  void judge_start();
  [[nodiscard]] ToolCall name_and_rest(std::string_view text) const;
  [[nodiscard]] std::string typed_arguments(const Tool& tool) const;

  const ReplySyntax& syntax_;
  const CallStyle& style_;
  std::string name_;  // from an attribute
  std::vector<Argument> arguments_;
  std::string outside_;   // the text that is in none of them
  ObjectScanner object_;  // of that text
  Place place_ = Place::outside;
  bool bare_;
  bool certain_;
  bool broken_;
  bool ended_ = false;
  bool closed_ = false;  // by its own tag
};

// Without the style's prefix and number.
std::string_view tool_name_in(const CallStyle& style, std::string_view word);

}  // namespace kogia::chat
