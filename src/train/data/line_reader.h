#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "train/data/data_stream.h"

namespace kogia {

// Reads UTF-8 text in bounded memory. LF, CRLF and CR each end a line, and a byte order mark is
// left out. Anything that is not such text is an Error.
class LineReader {
 public:
  // A line without its end, or a stretch of whole characters from a long one.
  struct Fragment {
    std::string_view text;  // valid until the next call
    bool starts_line;
    bool ends_line;
  };

  // The lines of a Parquet file are its rows, as JSON.
  explicit LineReader(std::filesystem::path path, bool is_parquet = false);

  std::optional<Fragment> next();

  // "FILE line N", of the last fragment.
  [[nodiscard]] std::string place() const;
  [[nodiscard]] Size bytes_read() const { return stream_.bytes_read(); }

 private:
  // Drops the text that was handed out, and appends a block.
  void refill();
  // How much of `text` is whole characters: all of it, if it ends a line.
  [[nodiscard]] std::size_t checked_length(std::string_view text, bool ends_line) const;

  DataStream stream_;
  bool is_parquet_;
  std::string buffer_;  // with LF alone
  std::size_t position_ = 0;
  Size line_ = 0;
  bool inside_line_ = false;
  bool after_return_ = false;
  bool exhausted_ = false;
};

}  // namespace kogia
