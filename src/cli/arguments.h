#pragma once

#include <functional>

#include "kogia/error.h"

namespace kogia::cli {

// A command line that cannot be understood.
class UsageError : public Error {
 public:
  using Error::Error;
};

// The work that the command line asks for, ready to run.
std::function<void()> parse_arguments(int argc, const char* const* argv);

}  // namespace kogia::cli
