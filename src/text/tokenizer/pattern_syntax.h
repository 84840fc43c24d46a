#pragma once

#include <string>
#include <string_view>

namespace kogia {

// Rewrites an Oniguruma pattern so that PCRE2, in UTF and multiline mode, finds the same matches.
// Fails on syntax that the two read differently and that has no rewriting here.
std::string oniguruma_to_pcre2(std::string_view pattern);

// A pattern that matches `text` alone.
std::string literal_pattern(std::string_view text);

}  // namespace kogia
