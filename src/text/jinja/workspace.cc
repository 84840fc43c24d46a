#include "text/jinja/workspace.h"

#include "base/fail.h"
#include "base/fs/files.h"

namespace kogia::jinja {
namespace {

constexpr std::size_t block_bytes = 64 << 10;
// Half of the smallest stack that a thread is given.
constexpr std::size_t stack_bytes = 256 << 10;

thread_local Workspace* active_workspace = nullptr;

}  // namespace

Workspace::Workspace(Limits limits)
    : limits_(limits),
      left_(limits),
      stack_top_(reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0))) {
  active_workspace = this;
}

Workspace::~Workspace() { active_workspace = nullptr; }

void spend(std::size_t steps) {
  Workspace& work = *active_workspace;
  if (steps > work.left_.steps) {
    fail("the template takes more than {} steps; shorten the conversation or use another template",
         work.limits_.steps);
  }
  work.left_.steps -= steps;
}

void descend() {
  spend(1);
  const auto here = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  if (here + stack_bytes < active_workspace->stack_top_) {
    fail("expressions, macro calls or values are nested too deeply");
  }
}

void* allocate(std::size_t count, std::size_t each) {
  Workspace& work = *active_workspace;
  if (count > work.left_.bytes / each) {
    fail("the template builds more than {}; shorten the conversation or use another template",
         readable_bytes(work.limits_.bytes));
  }
  work.left_.bytes -= count * each;
  const std::size_t bytes = (count * each + 7) / 8 * 8;
  if (bytes > block_bytes / 8) return work.blocks_.emplace_back(new char[bytes]).get();
  if (bytes > work.free_bytes_) {
    work.free_ = work.blocks_.emplace_back(new char[block_bytes]).get();
    work.free_bytes_ = block_bytes;
  }
  work.free_bytes_ -= bytes;
  return work.free_ + work.free_bytes_;
}

void unsupported(std::string_view what) { fail("{} is not supported", what); }

}  // namespace kogia::jinja
