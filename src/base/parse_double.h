#pragma once

#include <optional>
#include <string>

namespace kogia {

// The whole of `text` as a decimal number, "inf" or "nan", whatever the locale. One that is too
// large is infinite. std::from_chars reads no doubles before macOS 26.
std::optional<double> parse_double(const std::string& text);

// The double that prints as the float does: 1e-06, and not 9.999999974752427e-07.
double as_written(float value);

}  // namespace kogia
