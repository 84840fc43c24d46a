#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/integers.h"
#include "cli/commands.h"

namespace kogia::cli {

// A command's INPUT: valid UTF-8 text, or else ids.
struct Input {
  std::string origin;  // for messages: "the prompt", "standard input" or a path
  std::optional<std::string> text;
  std::vector<TokenId> ids;
};

// A file loses its byte-order mark and gets "\n" line ends. Other text is taken byte for byte.
Input read_input(const InputArguments& arguments);

// Names the first id that is not below `vocabulary`.
void check_ids(const Input& input, Size vocabulary);

}  // namespace kogia::cli
