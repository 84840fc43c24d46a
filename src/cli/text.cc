#include "cli/text.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>

#include "base/ascii.h"

namespace kogia::cli {
namespace {

struct Character {
  std::string_view bytes;
  utf8proc_int32_t code = -1;  // negative for one byte that is not UTF-8
};

Character take_character(std::string_view& text) {
  Character next;
  const utf8proc_ssize_t length = utf8proc_iterate(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &next.code);
  next.bytes = text.substr(0, length > 0 ? length : 1);
  text.remove_prefix(next.bytes.size());
  return next;
}

std::string escape(const Character& character) {
  if (character.code == '\n') return "\\n";
  if (character.code == '\r') return "\\r";
  if (character.code == '\t') return "\\t";
  if (character.code >= 0) return fmt::format("\\u{:04x}", character.code);
  return fmt::format("\\x{:02x}", static_cast<unsigned char>(character.bytes[0]));
}

}  // namespace

std::optional<Size> first_invalid_byte(std::string_view bytes) {
  for (std::string_view rest = bytes; !rest.empty();) {
    const Character next = take_character(rest);
    if (next.code < 0) return next.bytes.data() - bytes.data();
  }
  return std::nullopt;
}

std::string_view without_blanks(std::string_view text) { return trimmed(text, " \t\r\n"); }

std::string printable(std::string_view bytes, std::string_view kept) {
  std::string text;
  while (!bytes.empty()) {
    const Character next = take_character(bytes);
    if (next.code < 0 || (utf8proc_category(next.code) == UTF8PROC_CATEGORY_CC &&
                          kept.find(next.bytes) == std::string_view::npos)) {
      text += escape(next);
    } else {
      text += next.bytes;
    }
  }
  return text;
}

std::string quote(std::string_view bytes) { return fmt::format("\"{}\"", printable(bytes)); }

Size display_width(std::string_view text) {
  Size columns = 0;
  while (!text.empty()) columns += utf8proc_charwidth(take_character(text).code);
  return columns;
}

std::string_view fit(std::string_view text, Size columns) {
  for (std::string_view rest = text; !rest.empty();) {
    const Character next = take_character(rest);
    columns -= utf8proc_charwidth(next.code);
    if (columns < 0) return text.substr(0, next.bytes.data() - text.data());
  }
  return text;
}

Size count_lines(std::string_view text) {
  return std::ranges::count(text, '\n') + (text.empty() || text.ends_with('\n') ? 0 : 1);
}

std::string grouped(Size number) {
  std::string digits = std::to_string(number);
  const Size sign = number < 0 ? 1 : 0;
  for (Size at = std::ssize(digits) - 3; at > sign; at -= 3) digits.insert(at, 1, ',');
  return digits;
}

}  // namespace kogia::cli
