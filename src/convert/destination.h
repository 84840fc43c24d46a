#pragma once

#include <filesystem>

#include "base/fs/staging.h"

namespace kogia {

bool names_gguf(const std::filesystem::path& out);

// Fails unless `out` is new, or an empty folder where a folder is to be written.
void check_unused(const std::filesystem::path& out);

// A staging on the file system of `out`.
class Destination {
 public:
  // Fails if there is no room for `bytes`.
  Destination(const std::filesystem::path& out, Size bytes);

  [[nodiscard]] const std::filesystem::path& folder() const { return staging_.folder(); }
  // Makes the folder, or for GGUF its one file, `out`.
  void publish() const;

 private:
  std::filesystem::path out_;
  bool is_file_;
  std::filesystem::path home_;
  Staging staging_;
};

}  // namespace kogia
