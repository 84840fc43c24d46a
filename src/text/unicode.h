#pragma once

// Character properties as Hugging Face's `tokenizers` has them, whatever Unicode version the
// system's PCRE2 and utf8proc were built with.

#include <span>
#include <string>
#include <string_view>

namespace kogia {

struct CodeRange {
  char32_t first;
  char32_t last;
  std::string_view category = {};  // "Lo", "Nd", ...
};

// What Unicode 15 and 16 added, in order. `tokenizers` matches by Unicode 16; PCRE2 10.42, by 14.
std::span<const CodeRange> recent_characters();

// "Lo", "Nd", ...
std::string_view general_category(char32_t code);
// The same for characters that differ only in case.
char32_t folded_case(char32_t code);

// `\s` and `\w` in Rust's regular expressions, which decide where an added token ends.
bool is_white_space(char32_t code);
bool is_word_character(char32_t code);

// Normalization form C of valid UTF-8, by Unicode 9.
std::string to_nfc(std::string_view text);

}  // namespace kogia
