#include "python/interrupts.h"

#include <thread>

namespace kogia::python {
namespace {

std::optional<std::thread::id> last_thread;  // guarded by the GIL

}  // namespace

void interrupt_other_threads() { last_thread = std::this_thread::get_id(); }

void check_signals() {
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  if (last_thread && last_thread != std::this_thread::get_id()) {
    PyErr_SetNone(PyExc_SystemExit);
    throw nb::python_error();
  }
}

bool Interrupts::is_due() {
  const auto now = std::chrono::steady_clock::now();
  if (now - last_ < std::chrono::milliseconds(100)) return false;
  last_ = now;
  return true;
}

void Interrupts::poll() {
  if (is_due()) check_signals();
}

void Interrupts::progress(const Progress& progress) {
  const bool is_last = progress.done == progress.total;
  if (!is_due() && !(report_ && is_last)) return;
  check_signals();
  if (report_) (*report_)(progress.task, progress.unit, progress.done, progress.total);
}

}  // namespace kogia::python
