#pragma once

// The ways in which models write tool calls. Prompts and constraints are made from the same table.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "kogia/chat.h"
#include "text/chat/prompt/prompt_text.h"

namespace kogia::chat {

inline constexpr std::string_view dsml_token = "｜DSML｜";
inline constexpr std::string_view dsml_open = "<｜DSML｜";
inline constexpr std::string_view dsml_close = "</｜DSML｜";
inline constexpr std::string_view parameter_open = "<｜DSML｜parameter name=\"";
inline constexpr std::string_view string_follows = "\" string=\"true\">";
inline constexpr std::string_view json_follows = "\" string=\"false\">";
inline constexpr std::string_view parameter_close = "</｜DSML｜parameter>";

inline constexpr std::string_view calls_begin = "<｜tool▁calls▁begin｜>";
inline constexpr std::string_view call_begin = "<｜tool▁call▁begin｜>";
inline constexpr std::string_view call_separator = "<｜tool▁sep｜>";
inline constexpr std::string_view call_end = "<｜tool▁call▁end｜>";
inline constexpr std::string_view calls_end = "<｜tool▁calls▁end｜>";

inline constexpr std::string_view tagged_open = "<tool_call>";
inline constexpr std::string_view tagged_close = "</tool_call>";

// Calls are written as: gap, open, CALL, between, CALL, ..., close.
// A CALL is: before_name, the name, after_name, the arguments, after_arguments.
struct CallStyle {
  enum class Kind : std::uint8_t {
    dsml,    // an element for each argument
    marked,  // a JSON object of arguments, between control tokens
    tagged,  // a JSON object of name and arguments, between tags
    bare,    // such objects alone, as the whole answer
  };

  Kind kind = Kind::dsml;
  std::string_view opener{};  // what tells a call from an answer
  std::string_view gap{};     // newlines; only DSML has them after an empty answer too
  std::string_view open{};
  std::string_view before_name{};
  std::string_view after_name{};
  std::string_view after_arguments{};
  std::string_view between{};
  std::string_view close{};
};

extern const CallStyle v4_calls;
extern const CallStyle v32_calls;
extern const CallStyle v31_calls;
extern const CallStyle v3_calls;  // R1's too
extern const CallStyle qwen_calls;
extern const CallStyle llama_calls;

// Spaced. What is no JSON object becomes one string named "arguments".
std::string arguments_object(const ToolCall& call);
// Spaced, as the `function` of OpenAI's tools.
std::string function_object(const Tool& tool);

// What follows an answer, with nothing for no calls.
PromptText calls_text(const CallStyle& style, std::span<const ToolCall> calls);

}  // namespace kogia::chat
