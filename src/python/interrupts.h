#pragma once

#include <chrono>

#include "kogia/progress.h"
#include "python/bindings.h"

namespace kogia::python {

// Runs Python's signal handlers, and throws what they raise. It takes the GIL for that.
void check_signals();
// From now on that raises SystemExit in every thread but this one.
void interrupt_other_threads();

// Lets Python in ten times a second during work without the GIL: for Ctrl-C, and for `report`.
class Interrupts {
 public:
  using Report = std::optional<std::function<void(std::string_view task, Progress::Unit unit,
                                                  std::int64_t done, std::int64_t total)>>;

  explicit Interrupts(const Report& report) : report_(report) {}

  void poll();
  void progress(const Progress& progress);
  ProgressCallback callback() { return std::bind_front(&Interrupts::progress, this); }

 private:
  bool is_due();

  const Report& report_;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

}  // namespace kogia::python
