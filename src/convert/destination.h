#pragma once

#include <filesystem>

#include "base/integers.h"

namespace kogia {

bool names_gguf(const std::filesystem::path& out);

// Fails unless `out` is new, or an empty folder where a folder is to be written.
void check_unused(const std::filesystem::path& out);

// A hidden folder to write in, on the file system of `out`. It is removed with all that it holds.
class Destination {
 public:
  // Fails if there is no room for `bytes`.
  Destination(const std::filesystem::path& out, Size bytes);
  Destination(const Destination&) = delete;
  Destination& operator=(const Destination&) = delete;
  ~Destination();

  [[nodiscard]] const std::filesystem::path& folder() const { return staging_; }
  // Makes the folder, or for GGUF its one file, `out`.
  void publish() const;

 private:
  std::filesystem::path out_;
  std::filesystem::path staging_;
  bool is_file_;
};

}  // namespace kogia
