#pragma once

#include <span>
#include <string_view>

namespace kogia {

// The candidate that the fewest edits turn `typed` into. A key's section may be wrong or left out.
std::string_view nearest_word(std::string_view typed, std::span<const std::string_view> candidates);

}  // namespace kogia
