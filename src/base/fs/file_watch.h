#pragma once

#include <span>

#include "base/fs/private_files.h"

namespace kogia {

// Notices that a mapped file is written to or cut short. Its name, links and permissions may
// change. While it lasts, a page that cannot be read makes the mapping zeros, and does not raise
// SIGBUS. So whoever has read the mapping asks has_changed() before it uses the result.
class FileWatch {
 public:
  // `opened` is from before the mapping was made.
  FileWatch(int descriptor, const FileFacts& opened, std::span<const std::byte> mapping);
  FileWatch(const FileWatch&) = delete;
  FileWatch& operator=(const FileWatch&) = delete;
  ~FileWatch();

  // For any thread. Once true, it stays so.
  [[nodiscard]] bool has_changed() const;

  // Rises when the system reports a change to any watched file, and takes one call however many
  // there are. Only Linux reports writes, and only this machine's.
  static Size reported_changes();

  struct Entry;

 private:
  int descriptor_;
  FileFacts opened_;
  Entry* entry_;
};

}  // namespace kogia
