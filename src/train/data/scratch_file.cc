#include "train/data/scratch_file.h"

#include <sys/mman.h>

#include <cerrno>
#include <system_error>

#include "base/fail.h"
#include "base/fs/files.h"

namespace kogia {
namespace {

[[noreturn]] void fail_to(const char* action, const std::filesystem::path& folder,
                          std::size_t so_far, int error) {
  fail("cannot {} the tokenized data in {} ({} so far): {}; it needs room for 4 bytes a token",
       action, folder.string(), readable_bytes(static_cast<Size>(so_far)),
       std::generic_category().message(error));
}

}  // namespace

ScratchFile::ScratchFile(const std::filesystem::path& folder) try
    : folder_(folder), file_(OpenFile::nameless(folder)) {
} catch (const std::filesystem::filesystem_error& error) {
  fail_to("create", folder, 0, error.code().value());
}

ScratchFile::~ScratchFile() {
  if (mapping_ != nullptr) munmap(mapping_, written_);
}

void ScratchFile::append_bytes(std::span<const std::byte> bytes) {
  buffer_.insert(buffer_.end(), bytes.begin(), bytes.end());
  if (buffer_.size() >= 1 << 20) flush();
}

void ScratchFile::flush() {
  try {
    file_.append({reinterpret_cast<const char*>(buffer_.data()), buffer_.size()});
  } catch (const std::filesystem::filesystem_error& error) {
    fail_to("write", folder_, written_, error.code().value());
  }
  written_ += buffer_.size();
  buffer_.clear();
}

const void* ScratchFile::map_bytes() {
  flush();
  buffer_.shrink_to_fit();
  void* const address = mmap(nullptr, written_, PROT_READ, MAP_SHARED, file_.descriptor(), 0);
  if (address == MAP_FAILED) fail_to("map", folder_, written_, errno);
  return mapping_ = address;
}

}  // namespace kogia
