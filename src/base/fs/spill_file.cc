#include "base/fs/spill_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/fail.h"
#include "base/fs/files.h"
#include "base/fs/private_files.h"

namespace kogia {
namespace {

[[noreturn]] void cannot_spill(const std::filesystem::path& folder, Size so_far, int error) {
  fail("the context does not fit in memory, and no more of it can go to {} ({} so far): {}",
       folder.string(), readable_bytes(so_far), std::generic_category().message(error));
}

OpenFile open_spill_file(const std::filesystem::path& folder) try {
  make_private_folders(folder);
  return OpenFile::nameless(folder);
} catch (const std::filesystem::filesystem_error& error) {
  cannot_spill(folder, 0, error.code().value());
}

}  // namespace

SpillFile::SpillFile(std::filesystem::path folder)
    : folder_(std::move(folder)), file_(open_spill_file(folder_)) {}

SpillFile::~SpillFile() {
  for (const std::span<std::byte> mapping : mappings_) munmap(mapping.data(), mapping.size());
}

std::span<std::byte> SpillFile::grow(Size bytes) {
#ifdef __linux__
  if (const int error = posix_fallocate(file_.descriptor(), size_, bytes); error != 0)
    cannot_spill(folder_, size_, error);
#else
  if (ftruncate(file_.descriptor(), size_ + bytes) != 0) cannot_spill(folder_, size_, errno);
#endif
  void* const address =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_.descriptor(), size_);
  if (address == MAP_FAILED) cannot_spill(folder_, size_, errno);
  madvise(address, bytes, MADV_RANDOM);  // a row's neighbours are not wanted
  size_ += bytes;
  return mappings_.emplace_back(static_cast<std::byte*>(address), bytes);
}

}  // namespace kogia
