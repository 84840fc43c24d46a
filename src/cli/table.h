#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kogia::cli {

using Table = std::vector<std::vector<std::string>>;

// One line for each row, in columns. `alignment` has a '<' (left) or '>' (right) for each column.
std::string lay_out(const Table& rows, std::string_view alignment);

}  // namespace kogia::cli
