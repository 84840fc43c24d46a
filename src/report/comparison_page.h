#pragma once

#include <string>

#include "kogia/compare.h"
#include "report/page.h"

namespace kogia {

// "10.72 ± 0.05", or a dash for no values.
std::string describe(const Spread& spread, int decimals);

std::string comparison_markdown(const Comparison& comparison);
// Reads each run's metrics for its curve.
Page comparison_page(const Comparison& comparison);

}  // namespace kogia
