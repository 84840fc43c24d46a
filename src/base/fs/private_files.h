#pragma once

// A user's own folders, and the sizes and times of files. Callers can do without these, so failures
// are results.

#include <filesystem>
#include <optional>
#include <span>

#include "base/integers.h"

namespace kogia {

// $HOME or the account's; empty if there is none.
std::filesystem::path home_folder();
// $XDG_CACHE_HOME or ~/.cache.
std::filesystem::path user_cache_folder();

// Makes those that are missing, and leaves the others as they are.
void make_private_folders(const std::filesystem::path& folder);
// Whether it is this user's, and closed to all others.
bool is_private_folder(const std::filesystem::path& folder);

// Times are nanoseconds since 1970.
struct FileFacts {
  Size size = 0;
  Size modified = 0;
  Size changed = 0;  // set by the system alone
  Size inode = 0;

  bool operator==(const FileFacts&) const = default;
};

Size file_time_now();

// Of a regular file, not following a link.
std::optional<FileFacts> file_facts(const std::filesystem::path& path);
FileFacts file_facts(int descriptor);

// False if the file is not there.
bool set_modified(const std::filesystem::path& path, Size time);

// True if the file has exactly the size of `out`.
bool read_whole_file(const std::filesystem::path& path, std::span<char> out);
// Starts the disk on it, without waiting.
void read_file_ahead(const std::filesystem::path& path);

}  // namespace kogia
