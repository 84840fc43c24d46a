#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>

namespace kogia {

// Who may read and write a file. The default is a file for its maker alone.
struct FileAccess {
  mode_t mode = 0600;
  uid_t owner = static_cast<uid_t>(-1);
  gid_t group = static_cast<gid_t>(-1);
  std::string acl{};  // as Linux stores it
};

// Of a regular file, or of the one that a link leads to.
std::optional<FileAccess> file_access(const std::filesystem::path& path);

// As far as this user and the file system can. A group that cannot be kept takes its rights along.
void set_file_access(int descriptor, const FileAccess& access);

}  // namespace kogia
