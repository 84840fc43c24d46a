#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/integers.h"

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

  explicit LineReader(std::filesystem::path path);

  std::optional<Fragment> next();

  // "FILE line N", of the last fragment.
  [[nodiscard]] std::string place() const;
  [[nodiscard]] Size bytes_read() const { return bytes_read_; }

 private:
  // Drops the text that was handed out, and appends a block.
  void refill();
  // How much of `text` is whole characters: all of it, if it ends a line.
  [[nodiscard]] std::size_t checked_length(std::string_view text, bool ends_line) const;
  [[noreturn]] void fail_to_read() const;

  std::filesystem::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  std::string buffer_;  // with LF alone
  std::size_t position_ = 0;
  Size bytes_read_ = 0;
  Size line_ = 0;
  bool inside_line_ = false;
  bool after_return_ = false;
  bool exhausted_ = false;
};

}  // namespace kogia
