#include "report/escape.h"

#include <fmt/format.h>

#include "text/utf8.h"

namespace kogia {
namespace {

// Valid UTF-8 with no control character but those `kept`.
std::string readable(std::string_view text, std::string_view kept) {
  std::string result;
  while (!text.empty()) {
    const auto [state, code, bytes] = first_character(text);
    const bool is_control =
        (code < ' ' || code == 0x7f) && kept.find(text[0]) == std::string_view::npos;
    result += state != Character::State::whole || is_control ? "\uFFFD" : text.substr(0, bytes);
    text.remove_prefix(bytes);
  }
  return result;
}

}  // namespace

std::string escape_html(std::string_view text) {
  constexpr std::string_view special = "&<>\"'";
  std::string escaped;
  for (const char c : readable(text, "\t\n\r")) {
    if (special.find(c) == std::string_view::npos) {
      escaped += c;
    } else {
      escaped += fmt::format("&#{};", static_cast<int>(c));
    }
  }
  return escaped;
}

std::string escape_markdown(std::string_view text) {
  constexpr std::string_view special = "\\`*_[]<>|&~$";
  std::string escaped;
  for (const char c : readable(text, "")) {
    if (special.find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

}  // namespace kogia
