#include "cli/terminal_mode_guard.h"

#include <termios.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <string_view>

#include "cli/signals.h"

namespace kogia::cli {
namespace {

// Signal handlers use all of this.
termios lent_modes;
std::atomic<bool> suspended = false;

void mark_pastes(bool on) {
  const std::string_view code = on ? "\x1b[?2004h" : "\x1b[?2004l";
  [[maybe_unused]] const auto written = write(STDOUT_FILENO, code.data(), code.size());
}

void return_terminal() {
  mark_pastes(false);
  tcsetattr(STDIN_FILENO, TCSANOW, &lent_modes);
}

void catch_suspension();

void on_suspension(int /*signal*/) {
  const int interrupted_errno = errno;
  termios ours{};
  tcgetattr(STDIN_FILENO, &ours);
  return_terminal();
  std::raise(SIGTSTP);  // returns after `fg`
  catch_suspension();
  tcsetattr(STDIN_FILENO, TCSANOW, &ours);
  mark_pastes(true);
  suspended = true;
  errno = interrupted_errno;
}

// For one signal, so that the handler can raise the real thing.
void catch_suspension() {
  struct sigaction action {};
  action.sa_handler = on_suspension;
  action.sa_flags = SA_RESTART | SA_RESETHAND | SA_NODEFER;
  sigaction(SIGTSTP, &action, nullptr);
}

}  // namespace

TerminalModeGuard::TerminalModeGuard() {
  tcgetattr(STDIN_FILENO, &lent_modes);
  before_interrupted_exit(return_terminal);
  catch_suspension();
  mark_pastes(true);
}

TerminalModeGuard::~TerminalModeGuard() {
  std::signal(SIGTSTP, SIG_DFL);
  return_terminal();
  before_interrupted_exit(nullptr);
}

bool TerminalModeGuard::was_suspended() { return suspended.exchange(false); }

}  // namespace kogia::cli
