#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/fs/open_file.h"

namespace kogia {

// A program whose output is read. It has a process group of its own, so Ctrl-C is ours to handle.
class ChildProcess {
 public:
  // The first argument is looked for in PATH. Its standard input is the file `input`, from the
  // start.
  ChildProcess(const std::vector<std::string>& arguments, const OpenFile& input);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  // Kills it if it has not been waited for.
  ~ChildProcess();

  // The number of bytes, which is 0 at the end.
  std::size_t read(std::span<char> buffer);
  // Its exit status, or 128 plus the signal that ended it.
  int wait();

 private:
  std::optional<OpenFile> output_;
  pid_t id_ = 0;
};

}  // namespace kogia
