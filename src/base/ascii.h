#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>

namespace kogia {

inline std::string_view trimmed_start(std::string_view text, std::string_view unwanted) {
  return text.substr(std::min(text.find_first_not_of(unwanted), text.size()));
}

inline std::string_view trimmed(std::string_view text, std::string_view unwanted) {
  return trimmed_start(text.substr(0, text.find_last_not_of(unwanted) + 1), unwanted);
}

inline bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

// The separator comes only between two texts that are not empty.
inline void append_text(std::string& joined, std::string_view text,
                        std::string_view separator = "\n\n") {
  if (!joined.empty() && !text.empty()) joined += separator;
  joined += text;
}

// A letter, a digit or an underscore, whatever the locale.
constexpr bool is_ascii_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

// Changes only A to Z, whatever the locale.
std::string lower_ascii(std::string_view text);

// Words from a server or from a file that may be damaged, made safe for a message: the first 300
// bytes, with ? for all but printable ASCII.
std::string printable_ascii(std::string_view text);

// UTF-8's, which some editors put before a file.
inline std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

// Without a byte order mark, and with every line ending as "\n".
std::string with_plain_newlines(std::string_view source);

}  // namespace kogia
