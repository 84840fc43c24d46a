#include "base/fs/file_access.h"

#include <sys/stat.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/xattr.h>
#endif

#include <algorithm>

namespace kogia {
namespace {

[[maybe_unused]] constexpr const char* acl_attribute = "system.posix_acl_access";

}  // namespace

std::optional<FileAccess> file_access(const std::filesystem::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  FileAccess access{static_cast<mode_t>(status.st_mode & 0777), status.st_uid, status.st_gid};
#ifdef __linux__
  std::string& acl = access.acl;
  acl.resize(1 << 16);  // the most that an attribute holds
  acl.resize(std::max<ssize_t>(getxattr(path.c_str(), acl_attribute, acl.data(), acl.size()), 0));
#endif
  return access;
}

void set_file_access(int descriptor, const FileAccess& access) {
  const bool has_group = fchown(descriptor, access.owner, access.group) == 0 ||
                         fchown(descriptor, FileAccess().owner, access.group) == 0;
#ifdef __linux__
  fremovexattr(descriptor, acl_attribute);  // the folder's default
  if (!access.acl.empty()) {
    fsetxattr(descriptor, acl_attribute, access.acl.data(), access.acl.size(), 0);
  }
#endif
  fchmod(descriptor, has_group ? access.mode : access.mode & ~S_IRWXG);
}

}  // namespace kogia
