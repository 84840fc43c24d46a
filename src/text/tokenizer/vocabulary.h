#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/integers.h"

namespace kogia {

// Spellings by id, and ids by spelling. An unused id has an empty spelling.
class Vocabulary {
 public:
  explicit Vocabulary(std::vector<std::string> spellings = {});

  [[nodiscard]] const std::vector<std::string>& spellings() const { return spellings_; }
  [[nodiscard]] bool has(Size id) const;
  [[nodiscard]] std::optional<TokenId> find(std::string_view spelling) const;

 private:
  static constexpr TokenId empty = -1;

  // Where the spelling's id is in `slots_`, or the empty slot where it belongs.
  [[nodiscard]] std::size_t slot_of(std::string_view spelling) const;

  std::vector<std::string> spellings_;
  std::vector<TokenId> slots_;  // open addressing, a power of two, at most half full
};

}  // namespace kogia
