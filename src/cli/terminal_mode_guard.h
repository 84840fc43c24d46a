#pragma once

namespace kogia::cli {

// While one lives, the terminal marks what is pasted, and its modes may be changed. It gets them
// back at the end, at exit_interrupted, and for as long as Ctrl-Z has stopped the process.
class TerminalModeGuard {
 public:
  TerminalModeGuard();
  TerminalModeGuard(const TerminalModeGuard&) = delete;
  TerminalModeGuard& operator=(const TerminalModeGuard&) = delete;
  ~TerminalModeGuard();

  // Whether a shell has had the screen since the last call.
  static bool was_suspended();
};

}  // namespace kogia::cli
