#pragma once

#include <cstddef>
#include <string_view>

namespace kogia::jinja {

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
  [[nodiscard]] Text part(std::size_t begin, std::size_t end = std::string_view::npos) const;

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

}  // namespace kogia::jinja
