#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

#include "base/fs/open_file.h"

namespace kogia {

// A nameless file that is written once and then mapped.
class ScratchFile {
 public:
  explicit ScratchFile(const std::filesystem::path& folder);
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile();

  template <class Value>
  void append(std::span<const Value> values) {
    append_bytes(std::as_bytes(values));
  }

  // Ends the writing, of at least one value. The view lives as long as this file.
  template <class Value>
  std::span<const Value> map() {
    return {static_cast<const Value*>(map_bytes()), written_ / sizeof(Value)};
  }

 private:
  void append_bytes(std::span<const std::byte> bytes);
  void flush();
  const void* map_bytes();

  std::filesystem::path folder_;
  OpenFile file_;
  std::vector<std::byte> buffer_;
  std::size_t written_ = 0;
  void* mapping_ = nullptr;
};

}  // namespace kogia
