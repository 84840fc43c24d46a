#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "base/fs/open_file.h"

namespace kogia {

// Memory that the system may move to disk. It lies in a nameless file.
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
  std::filesystem::path folder_;
  OpenFile file_;
  Size size_ = 0;
  std::vector<std::span<std::byte>> mappings_;
};

}  // namespace kogia
