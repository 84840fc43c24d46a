#pragma once

// Pages from the operating system: fresh ones, or those of a file.

#include <filesystem>
#include <optional>
#include <span>

#include "base/fs/file_watch.h"

namespace kogia {

// Zeroed, page-aligned memory, in huge pages where the system has them.
class Memory {
 public:
  Memory() = default;
  explicit Memory(Size bytes);
  Memory(Memory&& other) noexcept;
  Memory& operator=(Memory&& other) noexcept;
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();

  [[nodiscard]] std::byte* data() const { return bytes_.data(); }
  [[nodiscard]] Size size() const { return std::ssize(bytes_); }

 private:
  friend class MappedFile;
  Memory(Size bytes, int protection);

  std::span<std::byte> bytes_;
};

// A read-only view of a whole file.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  [[nodiscard]] std::span<const std::byte> bytes() const {
    return mapping_.bytes_.first(facts_.size);
  }

  // As it was when it was opened.
  [[nodiscard]] const FileFacts& facts() const { return facts_; }
  [[nodiscard]] FileFacts facts_now() const { return file_facts(descriptor_); }
  // Fails if it has been written to, so that what was read from it means nothing. For any
  // thread.
  void check_unchanged() const;

  static constexpr Size huge_page = 2 << 20;

  // Copies a range out, without touching the mapping.
  void read(Size offset, Size size, std::byte* out) const;
  // Lets the system reuse its cache of that range.
  void release_cache(Size offset, Size size) const;

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
  FileFacts facts_;
  Memory mapping_;
  std::optional<FileWatch> watch_;
};

// Starts reading a mapped range from its file, and returns without waiting.
void read_ahead(const std::byte* data, Size size);
// Frees the whole pages in a range. Those of a file are read again if they are touched.
void discard_pages(const std::byte* data, Size size);

}  // namespace kogia
