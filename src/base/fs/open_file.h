#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "base/integers.h"

namespace kogia {

// A file open for reading and writing, made with its folders if need be. Failures are
// filesystem_error, like those of the library calls around it.
class OpenFile {
 public:
  explicit OpenFile(std::filesystem::path path);
  // Takes over what `open` has just returned, a failure included.
  OpenFile(int descriptor, std::filesystem::path path);
  // One that only this process can read, and whose space comes back however the process ends.
  static OpenFile nameless(const std::filesystem::path& folder);
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  [[nodiscard]] int descriptor() const { return descriptor_; }
  // Takes the exclusive flock that Python's filelock takes, until the file is closed.
  [[nodiscard]] bool try_lock() const;
  // Empty at the end of the file.
  [[nodiscard]] std::string_view read(Size offset, std::span<char> buffer) const;
  void write(Size offset, std::string_view bytes) const;
  // Also for a pipe.
  void append(std::string_view bytes) const;
  void truncate(Size size) const;
  // Returns once the bytes are on the disk.
  void sync() const;
  // Renames the file once its bytes are on the disk, so a power cut leaves no damaged `name`.
  void publish(const std::filesystem::path& name) const;

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
};

// The filesystem_error for errno.
[[noreturn]] void throw_file_error(const std::filesystem::path& path);

// Puts a folder's new names on the disk, where its file system can.
void sync_folder(const std::filesystem::path& folder);

// `path` made absolute, or the nearest folder above it that exists: its disk is where `path` will
// be.
std::filesystem::path nearest_existing(const std::filesystem::path& path);

}  // namespace kogia
