#include "grammar/number_rules.h"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <string>

namespace kogia::grammar {
namespace {

using Bound = NumberRange::Bound;

constexpr int most_digits = 24;  // on either side of the point
constexpr long double too_large = 1e24L;

// Adds 1 or -1 in the last place. False if the result does not fit.
bool step_digits(std::string& digits, int step) {
  for (std::size_t at = digits.size(); at-- > 0;) {
    if (digits[at] != (step > 0 ? '9' : '0')) {
      digits[at] += step;
      return true;
    }
    digits[at] = step > 0 ? '0' : '9';
  }
  return false;
}

// The nearest number that a bound of 0 or more admits, as most_digits + `decimals` digits, or
// nothing. `inwards` is 1 for a lower bound and -1 for an upper one.
std::string nearest_digits(Bound bound, int decimals, int inwards) {
  if (bound.value >= too_large) return inwards > 0 ? "" : std::string(most_digits + decimals, '9');
  std::string text;
  if (bound.value == std::floor(bound.value)) {
    text = fmt::format("{:.0f}", std::abs(bound.value));
  } else {
    std::array<char, 400> shortest{};  // that reads back as the same double
    text.assign(shortest.data(), std::to_chars(shortest.data(), shortest.data() + shortest.size(),
                                               double(bound.value), std::chars_format::fixed)
                                     .ptr);
  }
  const std::size_t point = std::min(text.find('.'), text.size());
  std::string digits = std::string(most_digits - point, '0') + text.erase(point, 1);
  const bool cut = std::ssize(digits) > most_digits + decimals;
  digits.resize(most_digits + decimals, '0');
  const bool outside = cut ? inwards > 0 : bound.exclusive;
  return outside && !step_digits(digits, inwards) ? "" : digits;
}

// A reader rounds a fraction to a double, so its bound must be a double that is itself admitted.
Bound as_double(Bound bound, double inwards) {
  double value = static_cast<double>(bound.value);
  if (std::isinf(value)) return bound;
  if (value == bound.value ? bound.exclusive : (value < bound.value) == (inwards > 0)) {
    value = std::nextafter(value, inwards * HUGE_VAL);
  }
  return {value};
}

// Unsigned numbers between two rows of digits, which include the ends.
class DigitRange {
 public:
  DigitRange(RuleSet& rules, std::string low, std::string high)
      : rules_(rules),
        low_(std::move(low)),
        high_(std::move(high)),
        width_(std::ssize(low_)),
        digit_(rules.byte('0', '9')) {}

  Rule numbers() {
    if (low_.empty() || high_.empty() || low_ > high_) return RuleSet::nothing;
    const auto start = [](const std::string& digits) {
      return static_cast<int>(std::min<std::size_t>(digits.find_first_not_of('0'), units));
    };
    const int shortest = start(low_);
    const int longest = start(high_);
    if (shortest == longest) return from(shortest, true, true);
    const Rule between = rules_.sequence(
        {rules_.byte('1', '9'), rules_.repeat(digit_, units - shortest + 1, units - longest - 1),
         unlimited(most_digits)});
    return rules_.choice({from(shortest, true, false), between, from(longest, false, true, '1')});
  }

 private:
  static constexpr int units = most_digits - 1;

  // The digits from place `at`, after those that equal the start of the low or the high bound.
  Rule from(int at, bool on_low, bool on_high, char floor = '0') {
    on_low = on_low && low_.find_first_not_of('0', at) != std::string::npos;
    on_high = on_high && high_.find_first_not_of('9', at) != std::string::npos;
    if (!on_low && !on_high && floor == '0') return unlimited(at);
    const char least = on_low ? low_[at] : floor;
    const char most = on_high ? high_[at] : '9';
    std::vector<Rule> alternatives;
    const auto add = [&](int first, int last, bool low, bool high) {
      if (first > last) return;
      alternatives.push_back(rules_.sequence({rules_.byte(first, last), from(at + 1, low, high)}));
    };
    if (least == most) {
      add(least, most, on_low, on_high);
    } else {
      if (on_low) add(least, least, true, false);
      add(least + (on_low ? 1 : 0), most - (on_high ? 1 : 0), false, false);
      if (on_high) add(most, most, false, true);
    }
    const Rule digits = pointed(at, rules_.choice(alternatives));
    return at >= most_digits && !on_low ? rules_.optional(digits) : digits;
  }

  Rule unlimited(int at) {
    if (at < most_digits) {
      return rules_.sequence(
          {rules_.repeat(digit_, most_digits - at, most_digits - at), unlimited(most_digits)});
    }
    return rules_.optional(pointed(at, rules_.repeat(digit_, 1, width_ - at)));
  }

  Rule pointed(int at, Rule digits) {
    return at == most_digits ? rules_.sequence({rules_.literal("."), digits}) : digits;
  }

  RuleSet& rules_;
  std::string low_;
  std::string high_;
  int width_;
  Rule digit_;
};

}  // namespace

void NumberRange::raise_low(Bound bound) {
  if (bound.value > low.value || (bound.value == low.value && bound.exclusive)) low = bound;
}

void NumberRange::lower_high(Bound bound) {
  if (bound.value < high.value || (bound.value == high.value && bound.exclusive)) high = bound;
}

bool NumberRange::contains(long double value) const {
  return (low.exclusive ? value > low.value : value >= low.value) &&
         (high.exclusive ? value < high.value : value <= high.value) &&
         (!integer || value == std::floor(value));
}

Rule number_rule(RuleSet& rules, const NumberRange& range) {
  const int decimals = range.integer ? 0 : most_digits;
  const auto magnitudes = [&](Bound low, Bound high) {
    if (high.value < 0) return RuleSet::nothing;
    return DigitRange(rules, nearest_digits(low, decimals, 1), nearest_digits(high, decimals, -1))
        .numbers();
  };
  const Rule minus = rules.literal("-");
  if (!range.integer && std::isinf(range.low.value) && std::isinf(range.high.value)) {
    const Rule exponent = rules.sequence({rules.byte(ByteSet().set('e').set('E')),
                                          rules.optional(rules.byte(ByteSet().set('+').set('-'))),
                                          rules.repeat(rules.byte('0', '9'), 1, 2)});
    return rules.sequence(
        {rules.optional(minus), magnitudes({}, range.high), rules.optional(exponent)});
  }
  const Bound low = range.integer ? range.low : as_double(range.low, 1);
  const Bound high = range.integer ? range.high : as_double(range.high, -1);
  const Rule positive = magnitudes(low.value < 0 ? Bound{} : low, high);
  const Rule negative =
      magnitudes(high.value < 0 ? Bound{-high.value, high.exclusive} : Bound{0, true},
                 {-low.value, low.exclusive});
  return rules.choice({positive, rules.sequence({minus, negative})});
}

}  // namespace kogia::grammar
