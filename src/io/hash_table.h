#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>

#include "tensor/weight.h"

namespace kogia {

// What is wrong with a hash router's table [tokens, chosen], in words that follow its name. It may
// name an expert twice for a token.
inline std::optional<std::string> hash_table_problem(const Weight& table, Size experts) {
  if (table.data == nullptr) return std::nullopt;  // only its file's header is here
  for (Size token = 0; token < table.rows; ++token) {
    for (Size i = 0; i < table.cols; ++i) {
      if (const Size expert = table.integer(token, i); expert < 0 || expert >= experts) {
        return fmt::format("sends token {} to expert {}, but there are only {} experts", token,
                           expert, experts);
      }
    }
  }
  return std::nullopt;
}

}  // namespace kogia
