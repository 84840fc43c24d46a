#include "base/fs/staging.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <iterator>
#include <random>
#include <set>

#include "base/fs/files.h"

namespace kogia {
namespace {

namespace fs = std::filesystem;

// A staging is .kogia-NUMBER.partial, with these in it. The lock comes first and goes last.
constexpr std::string_view staging_lock = "lock";
constexpr std::string_view staging_work = "work";
constexpr std::string_view staging_moves = "moves";  // the stamps of what publish_contents moves

int open_lock(const fs::path& root) {
  return open((root / staging_lock).c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
}

// Renaming keeps it, and a later file of the same name has another.
std::string stamp_of(const fs::path& path) {
  struct stat status {};
  lstat(path.c_str(), &status);
  std::error_code ignored;
  return fmt::format("{}-{}", status.st_ino,
                     fs::last_write_time(path, ignored).time_since_epoch().count());
}

void remove_staging(const fs::path& root, std::optional<OpenFile>& lock) {
  std::error_code ignored;
  if (std::ifstream moves(root / staging_moves);
      moves && !contents_of(root / staging_work).empty()) {
    const std::set<std::string> stamps(std::istream_iterator<std::string>{moves}, {});
    for (const fs::path& entry : contents_of(root.parent_path())) {
      if (stamps.contains(stamp_of(entry))) fs::remove_all(entry, ignored);
    }
  }
  for (const fs::path& entry : contents_of(root)) {
    if (entry.filename() != staging_lock) fs::remove_all(entry, ignored);
  }
  fs::remove(root / staging_lock, ignored);
  lock.reset();  // NFS keeps a name for a file that is open
  fs::remove(root, ignored);
}

// Another user's, in a shared folder, must not decide what this process removes. Some file systems
// give all their files one owner.
bool is_own_staging(const fs::path& path) {
  const std::string name = path.filename();
  struct stat status {};
  struct stat home {};
  return name.starts_with(".kogia-") && name.ends_with(".partial") &&
         lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         stat(path.parent_path().c_str(), &home) == 0 &&
         (status.st_uid == geteuid() || status.st_uid == home.st_uid);
}

}  // namespace

void remove_abandoned_stagings(const fs::path& home) {
  for (const fs::path& root : contents_of(home)) {
    if (!is_own_staging(root) || rmdir(root.c_str()) == 0) continue;
    const int descriptor = open_lock(root);
    if (descriptor < 0) continue;
    std::optional<OpenFile> lock(std::in_place, descriptor, root);
    // Not try_lock: on a file system without locks, it may be in use.
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) remove_staging(root, lock);
  }
}

Staging::Staging(const fs::path& home) {
  remove_abandoned_stagings(home);
  // Until it is locked, another process may take it for abandoned.
  for (std::random_device random;
       !lock_ || !lock_->try_lock() || !fs::exists(root_ / staging_lock);) {
    root_ = home / fmt::format(".kogia-{:08x}{:08x}.partial", random(), random());
    if (mkdir(root_.c_str(), 0700) != 0) throw_file_error(home);
    lock_.reset();
    if (const int descriptor = open_lock(root_); descriptor >= 0 || errno != ENOENT) {
      lock_.emplace(descriptor, root_);
    }
  }
  folder_ = root_ / staging_work;
  fs::create_directory(folder_);
}

Staging::~Staging() { remove_staging(root_, lock_); }

void Staging::publish(const fs::path& staged, const fs::path& target) const {
  // Without its lock, something has removed it, and it may hold only the later files.
  if (access((root_ / staging_lock).c_str(), F_OK) != 0) throw_file_error(target);
  fs::rename(staged, target);
}

void Staging::publish_contents() const {
  const std::vector<fs::path> staged(fs::directory_iterator(folder_), {});
  std::string stamps;
  for (const fs::path& entry : staged) stamps += stamp_of(entry) + '\n';
  OpenFile(root_ / staging_moves).write(0, stamps);
  for (const fs::path& entry : staged) publish(entry, root_.parent_path() / entry.filename());
}

}  // namespace kogia
