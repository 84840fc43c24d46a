#include "base/fs/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

#include "base/fail.h"
#include "base/fs/files.h"
#include "base/fs/page_start.h"

namespace kogia {
namespace {

namespace fs = std::filesystem;

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

Memory::Memory(Size bytes) : Memory(bytes, PROT_READ | PROT_WRITE) {}

Memory::Memory(Size bytes, int protection) {
  // Over-allocates and trims, since only aligned ranges get huge pages.
  constexpr Size page = MappedFile::huge_page;
  const Size size = round_up(std::max<Size>(bytes, 1), page);
  void* const address =
      mmap(nullptr, size + page, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address == MAP_FAILED) fail("cannot allocate {}: {}", readable_bytes(bytes), last_error());
  auto* const start = static_cast<std::byte*>(address);
  const auto number = reinterpret_cast<std::intptr_t>(address);
  const Size lead = round_up(number, page) - number;
  if (lead > 0) munmap(start, lead);
  munmap(start + lead + size, page - lead);
  bytes_ = {start + lead, static_cast<std::size_t>(size)};
#ifdef __linux__
  madvise(data(), size, MADV_HUGEPAGE);
#endif
}

Memory::Memory(Memory&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}

Memory& Memory::operator=(Memory&& other) noexcept {
  std::swap(bytes_, other.bytes_);
  return *this;
}

Memory::~Memory() {
  if (!bytes_.empty()) munmap(data(), bytes_.size());
}

MappedFile::MappedFile(const fs::path& path)
    : path_(path), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail("cannot open {}: {}", path.string(), last_error());
  try {
    struct stat status {};
    if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
      fail("{} is not a regular file", path.string());
    }
    facts_ = file_facts(descriptor_);
    // Only addresses: writable pages would count against strict overcommit and RLIMIT_DATA.
    mapping_ = Memory(facts_.size, PROT_NONE);
    if (facts_.size > 0 && mmap(mapping_.data(), facts_.size, PROT_READ, MAP_PRIVATE | MAP_FIXED,
                                descriptor_, 0) == MAP_FAILED) {
      fail("cannot map {}: {}", path.string(), last_error());
    }
    watch_.emplace(descriptor_, facts_, bytes());
  } catch (...) {
    close(descriptor_);
    throw;
  }
}

MappedFile::~MappedFile() { close(descriptor_); }

void MappedFile::check_unchanged() const {
  if (!watch_ || !watch_->has_changed()) return;
  fail(
      "{} was changed, or became unreadable, while it was in use: start again, and replace a file "
      "in use only by renaming another to its name",
      path_.string());
}

void MappedFile::read(Size offset, Size size, std::byte* out) const {
  for (Size done = 0; done < size;) {
    const ssize_t count = pread(descriptor_, out + done, size - done, offset + done);
    if (count == 0) fail("{} shrank while it was being read", path_.string());
    if (count < 0 && errno != EINTR) fail("cannot read {}: {}", path_.string(), last_error());
    done += std::max<ssize_t>(count, 0);
  }
}

void MappedFile::release_cache([[maybe_unused]] Size offset, [[maybe_unused]] Size size) const {
#ifdef __linux__
  posix_fadvise(descriptor_, offset, size, POSIX_FADV_DONTNEED);
#endif
}

void read_ahead(const std::byte* data, Size size) {
  madvise(page_start(data), data + size - page_start(data), MADV_WILLNEED);
}

void discard_pages(const std::byte* data, Size size) {
  std::byte* const first = page_start(data + getpagesize() - 1);
  std::byte* const end = page_start(data + size);
  if (first < end) madvise(first, end - first, MADV_DONTNEED);
}

}  // namespace kogia
