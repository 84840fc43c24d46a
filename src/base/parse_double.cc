#include "base/parse_double.h"

#include <fmt/format.h>

#ifdef __APPLE__
#include <xlocale.h>
#endif

#include <clocale>
#include <cstdlib>

namespace kogia {

std::optional<double> parse_double(const std::string& text) {
  // strtod also takes leading space, hexadecimal and "nan(...)".
  if (text.empty() || text.find_first_of(" \t\n\v\f\rxX(") != std::string::npos) return {};
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  char* end = nullptr;
  const double number = strtod_l(text.c_str(), &end, plain);
  if (end != text.c_str() + text.size()) return {};
  return number;
}

double as_written(float value) { return parse_double(fmt::to_string(value)).value(); }

}  // namespace kogia
