#pragma once

// Everything that asks the operating system about memory, files or processors, but for topology.h.

#include <filesystem>
#include <span>

#include "base/integers.h"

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
  std::span<std::byte> bytes_;
};

// A read-only view of a whole file.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  [[nodiscard]] std::span<const std::byte> bytes() const { return mapping_.bytes_.first(size_); }

  [[nodiscard]] int descriptor() const { return descriptor_; }

  static constexpr Size huge_page = 2 << 20;

  // Copies a range out, without touching the mapping.
  void read(Size offset, Size size, std::byte* out) const;
  // Lets the system reuse its cache of that range.
  void release_cache(Size offset, Size size) const;

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
  Size size_ = 0;
  Memory mapping_;
};

// Starts reading a mapped range from its file, and returns without waiting.
void read_ahead(const std::byte* data, Size size);
// Frees the whole pages in a range. Those of a file are read again if they are touched.
void discard_pages(const std::byte* data, Size size);

// What this process may still take without swapping, within its container's limit and the NUMA
// nodes that it is confined to.
Size available_memory();
// Free, or holding files' pages, on those nodes. `root` stands for "/".
Size memory_on_nodes(const std::filesystem::path& root, std::span<const int> nodes);
Size peak_resident_memory();

// The container's quota in whole processors, or 0 for none. `root` stands for "/".
int processor_quota(const std::filesystem::path& root);

struct ProcessorFeatures {
  bool avx2 = false;    // with FMA and F16C
  bool avx512 = false;  // F, BW, DQ, VL and VNNI
  bool neon_dot = false;
};
ProcessorFeatures processor_features();

}  // namespace kogia
