#include "cli/progress_line.h"

#include <fmt/format.h>

#include <cmath>

#include "base/fs/files.h"
#include "cli/terminal.h"
#include "cli/text.h"

namespace kogia::cli {
namespace {

using namespace std::chrono_literals;

struct Pace {
  std::chrono::milliseconds before_first_line;
  std::chrono::milliseconds between_lines;
};
constexpr Pace on_terminal{500ms, 100ms};
constexpr Pace in_log{3s, 10s};

std::string readable_time(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", std::ceil(seconds));
  if (seconds < 100 * 60) return fmt::format("{:.0f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

// `rate` is in the progress's units a second, or 0 while it is not known.
std::string figures(const Progress& progress, double rate) {
  if (progress.unit == Progress::Unit::seconds) {
    return readable_time(static_cast<double>(progress.total - progress.done)) + " left";
  }
  const bool bytes = progress.unit == Progress::Unit::bytes;
  std::string text =
      bytes ? fmt::format("{} of {}", readable_bytes(progress.done), readable_bytes(progress.total))
            : fmt::format("{} of {} tokens", grouped(progress.done), grouped(progress.total));
  if (rate <= 0) return text;
  return fmt::format(
      "{}, {}/s, {} left", text,
      bytes ? readable_bytes(static_cast<Size>(rate)) : fmt::format("{:.1f} tokens", rate),
      readable_time(static_cast<double>(progress.total - progress.done) / rate));
}

}  // namespace

ProgressLine::ProgressLine(std::FILE* stream, Clock::time_point now)
    : stream_(stream),
      rewrites_(is_terminal(stream)),
      next_line_(now + (rewrites_ ? on_terminal : in_log).before_first_line) {}

ProgressLine::~ProgressLine() { erase(); }

void ProgressLine::show(const Progress& progress, Clock::time_point now) {
  if (progress.done >= progress.total) {
    erase();
    start_.reset();
    return;
  }
  if (!start_ || start_->unit != progress.unit || start_->total != progress.total ||
      progress.done < last_done_) {
    start_ = Start{now, progress.unit, progress.done, progress.total};
  }
  last_done_ = progress.done;
  if (now < next_line_) return;

  const double seconds = std::chrono::duration<double>(now - start_->time).count();
  const double rate = seconds > 0 ? static_cast<double>(progress.done - start_->done) / seconds : 0;
  const std::string task = printable(progress.task);
  const std::string rest = ": " + figures(progress, rate);
  if (rewrites_) {
    // A line that wraps cannot be rewritten. The task's name is the first to give way.
    const Size columns = terminal_columns() - 1;
    const std::string line = std::string(fit(task, columns - std::ssize(rest))) + rest;
    write_log(stream_, fmt::format("\r{}\x1b[K", fit(line, columns)));
    drawn_ = true;
  } else {
    write_log(stream_, task + rest + '\n');
  }
  next_line_ = now + (rewrites_ ? on_terminal : in_log).between_lines;
}

void ProgressLine::erase() {
  if (drawn_) write_log(stream_, "\r\x1b[K");
  drawn_ = false;
}

}  // namespace kogia::cli
