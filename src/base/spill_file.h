#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "base/integers.h"

namespace kogia {

// Memory that the system may move to disk. The file has no name, so only this process can read it,
// and its space comes back however the process ends.
class SpillFile {
 public:
  explicit SpillFile(std::filesystem::path folder);
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;
  ~SpillFile();

  // More of it, a multiple of the system's pages. The disk's space is claimed now, so that a full
  // disk is an error here and not a crash later.
  std::span<std::byte> grow(Size bytes);

 private:
  [[noreturn]] void fail_with(int error) const;

  std::filesystem::path folder_;
  int descriptor_ = -1;
  Size size_ = 0;
  std::vector<std::span<std::byte>> mappings_;
};

}  // namespace kogia
