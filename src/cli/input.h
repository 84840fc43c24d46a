#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/integers.h"
#include "cli/commands/commands.h"

namespace kogia::cli {

constexpr Size largest_input = 100'000'000;  // some 15 million ids, or 25 million tokens of English

// A command's INPUT: valid UTF-8 text, or else ids.
struct Input {
  std::string origin;  // for messages: "the prompt", "standard input" or a path
  std::optional<std::string> text;
  std::vector<TokenId> ids;
};

// A file loses its byte-order mark and gets "\n" line ends. Other text is taken byte for byte.
Input read_input(const InputArguments& arguments);
std::string read_text_file(const std::string& path);

// The next line of standard input, without its end, and the first without a byte-order mark.
std::optional<std::string> read_input_line(Size number);

void check_utf8(std::string_view bytes, std::string_view origin);

// Names the first id that is not below `vocabulary`.
void check_ids(const Input& input, Size vocabulary);

}  // namespace kogia::cli
