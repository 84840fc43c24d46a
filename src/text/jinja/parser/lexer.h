#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kogia::jinja {

struct Token {
  // A tag's delimiters are the symbols "{{", "}}", "{%" and "%}".
  enum class Type : std::uint8_t { data, symbol, name, string, integer, real, end };

  Type type;
  std::string text;
  int line;
};

// Applies white space control, with trim_blocks and lstrip_blocks on. The last token is `end`.
// `line` follows the work, so that it says where an error is.
std::vector<Token> read_tokens(std::string_view source, int& line);

}  // namespace kogia::jinja
