#include "report/axis.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace kogia {
namespace {

constexpr double most_intervals = 6;

// The least of 1, 2, 5, 10, 20, ... (or tenths of them) that is at least `value`.
double round_step(double value) {
  const double power = std::pow(10, std::floor(std::log10(value)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= value) return factor * power;
  }
  return 10 * power;
}

std::vector<double> multiples(double step, double least, double most) {
  constexpr double slack = 1e-9;  // keeps an end that rounding has moved
  const double first = std::ceil(least / step - slack);
  std::vector<double> values;
  for (int i = 0; first + i <= most / step + slack; ++i) values.push_back((first + i) * step);
  return values;
}

}  // namespace

void Extent::include(double value) {
  if (!std::isfinite(value)) return;
  least = std::min(least, value);
  most = std::max(most, value);
}

Axis::Axis(Extent extent, bool logarithmic) : extent_(extent), logarithmic_(logarithmic) {
  constexpr double largest = 1e300;  // so that the span is finite
  auto& [least, most] = extent_;
  if (least > most) extent_ = {1, 1};
  extent_ = {std::clamp(least, -largest, largest), std::clamp(most, -largest, largest)};
  if (most - least > 1e-4 * std::abs(most) + 1 / largest) return;
  const double margin = std::abs(most) / 10;
  extent_ = margin > 1 / largest ? Extent{least - margin, most + margin} : Extent{0, 1};
  logarithmic_ = false;
}

double Axis::percent(double value) const {
  const auto [least, most] = extent_;
  if (logarithmic_) {
    return 100 * (std::log(value) - std::log(least)) / (std::log(most) - std::log(least));
  }
  return 100 * (value - least) / (most - least);
}

std::vector<double> Axis::round_values() const {
  const auto [least, most] = extent_;
  const double decades = logarithmic_ ? std::log10(most) - std::log10(least) : 0;
  if (decades < 1) return multiples(round_step((most - least) / most_intervals), least, most);
  std::vector<double> values;
  const double stride = std::ceil(decades / most_intervals);
  for (const double power : multiples(stride, std::log10(least) - 1, std::log10(most))) {
    for (const double factor : {1, 2, 5}) {
      const double value = factor * std::pow(10, power);
      if (value >= least && value <= most && (factor == 1 || decades < 3)) values.push_back(value);
    }
  }
  return values;
}

std::vector<Axis::Tick> Axis::ticks() const {
  std::vector<Tick> ticks;
  for (const double value : round_values()) {
    ticks.push_back({percent(value), short_number(value, 6)});
  }
  return ticks;
}

std::string short_number(double value, int digits) {
  constexpr std::array suffixes = {"", "k", "M", "G", "T"};
  std::size_t suffix = 0;
  const double next_unit = 1000 * (1 - 0.5 * std::pow(10, -digits));
  for (; std::abs(value) >= next_unit && suffix + 1 < suffixes.size(); ++suffix) value /= 1000;
  return fmt::format("{:.{}g}{}", value == 0 ? 0 : value, digits, suffixes[suffix]);
}

}  // namespace kogia
