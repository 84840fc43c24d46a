#include "base/fs/open_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <utility>

namespace kogia {

namespace fs = std::filesystem;

OpenFile::OpenFile(fs::path path) : path_(std::move(path)) {
  fs::create_directories(path_.parent_path());
  descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
  if (descriptor_ < 0) throw_file_error(path_);
}

OpenFile::OpenFile(int descriptor, fs::path path)
    : path_(std::move(path)), descriptor_(descriptor) {
  if (descriptor_ < 0) throw_file_error(path_);
}

OpenFile OpenFile::nameless(const fs::path& folder) {
  std::string name = folder / ".nameless-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor >= 0) unlink(name.c_str());
  return {descriptor, folder};
}

OpenFile::~OpenFile() { close(descriptor_); }

bool OpenFile::try_lock() const {
  // Some cluster file systems have no locks. Writers of one blob then write the same bytes to the
  // same offsets, which only wastes bandwidth.
  return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

std::string_view OpenFile::read(Size offset, std::span<char> buffer) const {
  const ssize_t count = pread(descriptor_, buffer.data(), buffer.size(), offset);
  if (count < 0) throw_file_error(path_);
  return {buffer.data(), static_cast<std::size_t>(count)};
}

void OpenFile::write(Size offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, 1 << 30);  // macOS refuses 2 GiB at once
    const ssize_t count = pwrite(descriptor_, part.data(), part.size(), offset);
    if (count < 0) throw_file_error(path_);
    bytes.remove_prefix(count);
    offset += count;
  }
}

void OpenFile::append(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0) throw_file_error(path_);
    bytes.remove_prefix(count);
  }
}

void OpenFile::truncate(Size size) const {
  if (ftruncate(descriptor_, size) != 0) throw_file_error(path_);
}

void OpenFile::sync() const {
  if (fsync(descriptor_) != 0) throw_file_error(path_);
}

void OpenFile::publish(const fs::path& name) const {
  sync();
  fs::rename(path_, name);
}

void throw_file_error(const fs::path& path) {
  const std::error_code reason(errno, std::generic_category());
  throw fs::filesystem_error("cannot use", path, reason);
}

void sync_folder(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

fs::path nearest_existing(const fs::path& path) {
  std::error_code ignored;
  fs::path place = fs::absolute(path, ignored);
  while (!fs::exists(place, ignored) && place.has_relative_path()) place = place.parent_path();
  return place;
}

}  // namespace kogia
