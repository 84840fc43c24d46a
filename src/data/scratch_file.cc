#include "data/scratch_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

#include "base/fail.h"
#include "base/files.h"
#include "base/private_files.h"

namespace kogia {

ScratchFile::ScratchFile(std::filesystem::path folder) : folder_(std::move(folder)) {
  descriptor_ = open_nameless_file(folder_);
  if (descriptor_ < 0) fail_to("create");
}

ScratchFile::~ScratchFile() {
  if (mapping_ != nullptr) munmap(mapping_, written_);
  close(descriptor_);
}

void ScratchFile::append_bytes(std::span<const std::byte> bytes) {
  buffer_.insert(buffer_.end(), bytes.begin(), bytes.end());
  if (buffer_.size() >= 1 << 20) flush();
}

void ScratchFile::flush() {
  for (std::span<const std::byte> rest = buffer_; !rest.empty();) {
    const ssize_t count = write(descriptor_, rest.data(), rest.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to("write");
    written_ += count;
    rest = rest.subspan(count);
  }
  buffer_.clear();
}

const void* ScratchFile::map_bytes() {
  flush();
  buffer_.shrink_to_fit();
  void* const address = mmap(nullptr, written_, PROT_READ, MAP_SHARED, descriptor_, 0);
  if (address == MAP_FAILED) fail_to("map");
  return mapping_ = address;
}

void ScratchFile::fail_to(const char* action) const {
  const std::string reason = std::generic_category().message(errno);
  fail("cannot {} the tokenized data in {} ({} so far): {}; it needs room for 4 bytes a token",
       action, folder_.string(), readable_bytes(static_cast<Size>(written_)), reason);
}

}  // namespace kogia
