#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

namespace kogia {

// A file that is written once and then mapped. It has no name, so its space comes back however
// the process ends.
class ScratchFile {
 public:
  explicit ScratchFile(std::filesystem::path folder);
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
  [[noreturn]] void fail_to(const char* action) const;

  std::filesystem::path folder_;
  int descriptor_ = -1;
  std::vector<std::byte> buffer_;
  std::size_t written_ = 0;
  void* mapping_ = nullptr;
};

}  // namespace kogia
