#pragma once

#include <exception>

namespace kogia::cli {

// Not an Error, so that code which recovers from bad input does not swallow it.
class Interrupted : public std::exception {};

// From here on Ctrl-C and SIGTERM call exit_interrupted, and a closed pipe is a failed write.
void handle_signals();

// Says so, and ends the process with status 130.
[[noreturn]] void exit_interrupted();

// For work that has something to save. While one lives, the first Ctrl-C only makes
// throw_if_interrupted throw. A second still ends the process at once.
class DeferInterrupt {
 public:
  DeferInterrupt();
  DeferInterrupt(const DeferInterrupt&) = delete;
  DeferInterrupt& operator=(const DeferInterrupt&) = delete;
  ~DeferInterrupt();
};

bool was_interrupted();
void throw_if_interrupted();

}  // namespace kogia::cli
