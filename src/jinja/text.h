#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kogia::jinja {

inline constexpr std::size_t nowhere = std::string_view::npos;

// An immutable view of UTF-8 bytes, each of which is trusted or not.
class Text {
 public:
  Text() = default;
  // These two do not copy: the bytes must outlive the render.
  Text(std::string_view bytes, bool trusted) : bytes_(bytes), trusted_(trusted) {}
  Text(const char* literal) : Text(literal, true) {}  // NOLINT(google-explicit-constructor)
  static Text copy(std::string_view bytes, bool trusted);

  [[nodiscard]] std::string_view view() const { return bytes_; }
  [[nodiscard]] std::size_t size() const { return bytes_.size(); }
  [[nodiscard]] bool empty() const { return bytes_.empty(); }
  [[nodiscard]] bool trusted_at(std::size_t offset) const;
  [[nodiscard]] bool all_trusted() const;
  [[nodiscard]] Text part(std::size_t begin, std::size_t end = nowhere) const;

  // Takes amortised time in the shorter side alone, so a loop may grow a string at either end.
  Text& operator+=(const Text& tail);
  void append(std::string_view bytes, bool trusted) { *this += copy(bytes, trusted); }

 private:
  // Bytes with free space on both sides. The mark of each lies `capacity` bytes after it.
  struct Buffer {
    char* base;
    std::size_t capacity;
    char* begin;
    char* end;
  };

  void write(char* target, std::size_t capacity) const;

  std::string_view bytes_;
  Buffer* buffer_ = nullptr;
  bool trusted_ = true;  // for all bytes, when there is no buffer
};

// A byte that belongs to no character counts as one, with the code U+FFFD.
struct Letter {
  std::int32_t code;
  std::size_t bytes;
};
Letter letter_at(std::string_view text, std::size_t offset);
Letter letter_before(std::string_view text, std::size_t offset);
std::string utf8_of(std::int32_t code);

std::size_t count_letters(std::string_view text);
// Where the character `index` starts, counted from the end if negative; `nowhere` if outside.
// The index one past the last character gives the size.
std::size_t offset_of(std::string_view text, std::int64_t index);

// Python's str.isspace.
bool is_space(std::int32_t code);
std::size_t skip_spaces(std::string_view text, std::size_t offset);
std::size_t skip_spaces_back(std::string_view text, std::size_t offset);
Text trimmed(const Text& text);

std::size_t find_first(std::string_view text, std::string_view needle, std::size_t from = 0);
std::size_t find_last(std::string_view text, std::string_view needle);

}  // namespace kogia::jinja
