#pragma once

#include <fmt/format.h>

#include <exception>
#include <string>
#include <utility>

#include "base/integers.h"
#include "kogia/error.h"

namespace kogia::server {

// A request that gets an error in place of its answer. Any other Error is one with status 400.
class Refusal : public Error {
 public:
  Refusal(int http_status, const std::string& message, std::string openai_code = "",
          std::string field_path = "")
      : Error(message),
        status(http_status),
        code(std::move(openai_code)),
        field(std::move(field_path)) {}

  int status;
  std::string code;
  std::string field;
};

constexpr const char* overflow_code = "context_length_exceeded";

// Clients know an overflow by these words: the first are Anthropic's, the rest OpenAI's.
inline Refusal overflow(Size tokens, Size context, bool was_counted = true) {
  return {400,
          fmt::format("prompt is too long: {0}{1} tokens > {2} maximum. This model's maximum "
                      "context length is {2} tokens.",
                      was_counted ? "" : "over ", tokens, context),
          overflow_code};
}

// The client has left, or is too slow to wait for. Nothing more can be said to it.
class Hangup : public std::exception {};

}  // namespace kogia::server
