#include "cli/signals.h"

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <string_view>

namespace kogia::cli {
namespace {

using Clock = std::chrono::steady_clock;

// `timeout` and some supervisors signal a process and then its group: one request, not two.
constexpr std::chrono::milliseconds same_request(50);

constexpr Clock::time_point never = Clock::time_point::max();
std::atomic<Clock::time_point> interrupted_at = never;
std::atomic<int> deferrals = 0;
std::atomic<bool> surviving = false;
std::atomic<bool> ctrl_c_pressed = false;  // while surviving
std::atomic<void (*)()> last_action = nullptr;
static_assert(decltype(interrupted_at)::is_always_lock_free, "a signal handler cannot take a lock");

void on_interrupt(int signal) {
  if (signal == SIGINT && surviving) {
    ctrl_c_pressed = true;
    return;
  }
  const Clock::time_point now = Clock::now();
  Clock::time_point first = never;
  const bool is_first = interrupted_at.compare_exchange_strong(first, now);
  if (is_first ? deferrals == 0 : now - first > same_request) exit_interrupted();
}

void set_action(int signal, void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(signal, &action, nullptr);
}

}  // namespace

void handle_signals() {
  set_action(SIGINT, on_interrupt);
  set_action(SIGTERM, on_interrupt);
  set_action(SIGPIPE, SIG_IGN);
  set_action(SIGXFSZ, SIG_IGN);
}

void ignore_interrupts() {
  set_action(SIGINT, SIG_IGN);
  set_action(SIGTERM, SIG_IGN);
}

void before_interrupted_exit(void (*action)()) { last_action = action; }

void exit_interrupted() {
  if (const auto action = last_action.load()) action();
  std::string_view message = "\nkogia: interrupted\n";  // a terminal has just echoed "^C"
  if (isatty(STDERR_FILENO) == 0) message.remove_prefix(1);
  // A log that has stalled must not keep the process alive.
  if (pollfd errors{STDERR_FILENO, POLLOUT, 0}; poll(&errors, 1, 100) > 0) {
    [[maybe_unused]] const auto written = write(STDERR_FILENO, message.data(), message.size());
  }
  _exit(130);
}

DeferInterrupt::DeferInterrupt() { ++deferrals; }
DeferInterrupt::~DeferInterrupt() { --deferrals; }

SurviveCtrlC::SurviveCtrlC() { surviving = true; }
SurviveCtrlC::~SurviveCtrlC() { surviving = false; }

bool was_interrupted() { return ctrl_c_pressed || interrupted_at.load() != never; }

void throw_if_interrupted() {
  if (was_interrupted()) throw Interrupted();
}

void dismiss_ctrl_c() {
  ctrl_c_pressed = false;
  if (interrupted_at.load() != never) throw Interrupted();
}

}  // namespace kogia::cli
