#pragma once

// The start of a weights file, kept without the rest, which is enough to describe and check a
// model. It is stored as a mark, the whole file's size in 64 bits, and the bytes. So no program can
// take it for the file itself.

#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include "base/fail.h"
#include "base/integers.h"

namespace kogia {

// What a caller needs of the weights. For shapes a header file will do, and its tensors have no
// bytes.
enum class Need : std::uint8_t { values, shapes };

inline constexpr std::string_view header_file_mark = "kogia: header of";

inline std::string header_file(std::string_view start, Size whole_size) {
  return std::string(header_file_mark)
      .append(reinterpret_cast<const char*>(&whole_size), sizeof whole_size)
      .append(start);
}

// A weights file, or the header file of one.
struct FileStart {
  FileStart(std::span<const std::byte> file, std::string_view origin, Need need)
      : text(reinterpret_cast<const char*>(file.data()), file.size()), size(std::ssize(file)) {
    constexpr std::size_t lead = header_file_mark.size() + sizeof size;
    if (!text.starts_with(header_file_mark) || text.size() < lead) return;
    if (need == Need::values) {
      fail("{} holds only a header, and no weights; give the model's name on the hub", origin);
    }
    std::memcpy(&size, text.data() + header_file_mark.size(), sizeof size);
    text.remove_prefix(lead);
    if (size < std::ssize(text)) fail("{} is damaged; delete it", origin);
    has_values = false;
  }

  // Of the whole file, inside which they lie.
  [[nodiscard]] std::span<const std::byte> values(Size offset, Size count) const {
    return has_values ? std::as_bytes(std::span(text)).subspan(offset, count)
                      : std::span<const std::byte>();
  }

  std::string_view text;  // the bytes that are here
  Size size;              // of the whole file
  bool has_values = true;
};

// Thrown where a header file ends before the header does.
class ShortHeader : public Error {
 public:
  ShortHeader(std::string_view origin, Size needed)
      : Error(fmt::format("{} is truncated; delete it", origin)), needed_(needed) {}

  // The header takes at least this many bytes.
  [[nodiscard]] Size needed() const { return needed_; }

 private:
  Size needed_;
};

}  // namespace kogia
