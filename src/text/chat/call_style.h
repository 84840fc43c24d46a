#pragma once

// The ways in which models write tool calls. One description drives a format's prompts, the parser
// of its replies and their grammar.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "kogia/chat.h"
#include "text/chat/prompt/prompt_text.h"

namespace kogia::chat {

inline constexpr std::string_view dsml_token = "｜DSML｜";

enum class TagRole : std::uint8_t {
  block_open,  // of a run of calls
  call_open,
  separator,  // after a call's name
  key_open,
  value_open,
  key_close,
  value_close,
  call_close,
  block_close,
};

inline bool opens_calls(TagRole role) { return role <= TagRole::call_open; }
inline bool is_closing(TagRole role) { return role >= TagRole::key_close; }

struct CallTag {
  std::string_view text;
  TagRole role;
};

// An argument is written as: before_key, its name, before_string or before_other, its value,
// after_value. A string has no quotes, and any other value is JSON.
struct ElementStyle {
  // If not, only the schema tells the string "1" from the number.
  [[nodiscard]] bool marks_strings() const { return before_string != before_other; }

  std::string_view before_key{};
  std::string_view before_string{};
  std::string_view before_other{};
  std::string_view after_value{};
  std::string_view between{};
  std::array<std::string_view, 2> value_ends{};  // in a value, tags that start otherwise are text
};

// Calls are written as: gap, open, CALL, between, CALL, ..., close.
// A CALL is: before_name, the name, any number, after_name, the arguments, after_arguments.
struct CallStyle {
  // Where a call has its tool's name.
  enum class Name : std::uint8_t {
    attribute,  // tags go on to their `>`, and have the attributes `name` and `string`
    text,       // after the tag that opens the call
    member,     // the call is one JSON object, which holds the arguments too
  };

  // Its calls have no tags, and are the whole answer.
  [[nodiscard]] bool is_bare() const { return tags.empty(); }
  // That of the last of `tags` that starts `tag`, which may be unfinished.
  [[nodiscard]] TagRole role_of(std::string_view tag) const;

  Name name = Name::text;
  std::span<const CallTag> tags{};
  bool reserved = false;           // the tags are never part of an answer, even without tools
  std::string_view opener{};       // what tells a call from an answer
  std::string_view gap{};          // newlines
  bool gap_after_nothing = false;  // it follows an empty answer too
  std::string_view open{};
  std::string_view before_name{};
  std::string_view name_prefix{};  // the text that `before_name` ends with; a separator is "\n"
  std::string_view number_mark{};  // unless empty, it and the call's number follow the name
  std::string_view after_name{};
  std::optional<ElementStyle> elements{};  // without them, the arguments are a JSON object
  std::string_view after_arguments{};
  std::string_view between{};
  std::string_view close{};
};

extern const CallStyle v41_calls;
extern const CallStyle v4_calls;
extern const CallStyle v32_calls;
extern const CallStyle v31_calls;
extern const CallStyle v3_calls;  // R1's too
extern const CallStyle kimi_calls;
extern const CallStyle glm_calls;
extern const CallStyle qwen_calls;
extern const CallStyle llama_calls;

inline constexpr std::array call_styles = {&v41_calls, &v4_calls,   &v32_calls,
                                           &v31_calls, &v3_calls,   &kimi_calls,
                                           &glm_calls, &qwen_calls, &llama_calls};

// Whether a token is part of any style's markup.
bool is_call_markup(std::string_view token);

// In a style that numbers its calls, the id of the conversation's call with this `number`.
std::string numbered_id(const CallStyle& style, const ToolCall& call, std::size_t number);

// Spaced. What is no JSON object becomes one string named "arguments".
std::string arguments_object(const ToolCall& call);
// Spaced, as the `function` of OpenAI's tools.
std::string function_object(const Tool& tool);

// What follows an answer, with nothing for no calls.
PromptText calls_text(const CallStyle& style, std::span<const ToolCall> calls,
                      bool with_gap = true);

}  // namespace kogia::chat
