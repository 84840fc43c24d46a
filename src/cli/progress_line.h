#pragma once

#include <chrono>
#include <cstdio>
#include <optional>

#include "cli/signals.h"
#include "kogia/progress.h"

namespace kogia::cli {

// Shows long work with its rate and the time left: as one rewritten line on a terminal, and as a
// line now and then elsewhere. Quick work shows nothing.
class ProgressLine {
 public:
  using Clock = std::chrono::steady_clock;

  explicit ProgressLine(std::FILE* stream = stderr, Clock::time_point now = Clock::now());
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void show(const Progress& progress, Clock::time_point now = Clock::now());

 private:
  // The first report of the work now running. A resumed download does not start from 0.
  struct Start {
    Clock::time_point time;
    Progress::Unit unit;
    std::int64_t done;
    std::int64_t total;
  };

  void erase();

  std::FILE* stream_;
  bool rewrites_;
  bool drawn_ = false;
  Clock::time_point next_line_;
  std::optional<Start> start_;
  std::int64_t last_done_ = 0;
};

// Returns work(callback), where the callback shows progress, and throws after Ctrl-C.
template <class Work>
auto with_progress(const Work& work) {
  auto result = [&] {
    const DeferInterrupt defer;
    ProgressLine line;
    return work(ProgressCallback([&line](const Progress& progress) {
      throw_if_interrupted();
      line.show(progress);
    }));
  }();
  throw_if_interrupted();
  return result;
}

}  // namespace kogia::cli
