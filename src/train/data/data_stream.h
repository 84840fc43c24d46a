#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>

#include "base/child_process.h"

struct archive;

namespace kogia {

// A data file's bytes, unpacked if it is compressed with gzip, zstd, xz or bzip2.
class DataStream {
 public:
  explicit DataStream(std::filesystem::path path);

  // From here on it gives the rows of what it holds, which is Parquet, as JSON Lines.
  void decode_parquet();
  // Fills the buffer, unless the end comes first.
  std::size_t read(std::span<char> buffer);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  // Of the file itself.
  [[nodiscard]] Size bytes_read() const;

 private:
  std::size_t read_some(std::span<char> buffer);
  [[noreturn]] void refuse() const;

  std::filesystem::path path_;
  std::optional<OpenFile> file_;
  std::shared_ptr<archive> archive_;
  bool is_empty_ = false;
  std::optional<ChildProcess> decoder_;
};

// Without the ending of a compressed file, such as .gz.
std::filesystem::path unpacked_name(const std::filesystem::path& file);

}  // namespace kogia
