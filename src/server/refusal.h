#pragma once

#include <exception>
#include <string>
#include <utility>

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

// The client has left, or is too slow to wait for. Nothing more can be said to it.
class Hangup : public std::exception {};

}  // namespace kogia::server
