#include "text/grammar/schema/number_rules.h"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <numeric>
#include <string>
#include <tuple>

#include "base/fail.h"

namespace kogia::grammar {
namespace {

using Bound = NumberRange::Bound;

constexpr int most_digits = 24;  // on either side of the point
constexpr int most_free_digits = 100;
constexpr std::size_t most_number_states = 30'000;
constexpr long double too_large = 1e24L;
constexpr long double exact_in_double = 1e15L;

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
  DigitRange(RuleSet& rules, std::string low, std::string high, const std::optional<Decimal>& step)
      : rules_(rules),
        low_(std::move(low)),
        high_(std::move(high)),
        width_(std::ssize(low_)),
        last_place_(step ? units - step->exponent : width_ - 1),
        divisor_(step ? std::stoll(step->digits) : 1) {
    // The places that cannot be written are zeros, each of which supplies a factor of ten.
    for (; last_place_ >= width_; --last_place_) divisor_ /= std::gcd(divisor_, Size{10});
  }

  Rule numbers() {
    if (low_.empty() || high_.empty()) return RuleSet::nothing;
    return from({.on_low = true, .on_high = true}).rule;
  }

 private:
  static constexpr int units = most_digits - 1;

  // What matters of the digits before the place `at`.
  struct Start {
    int at = 0;
    bool on_low = false;  // they are the start of that bound
    bool on_high = false;
    bool begun = false;  // not all are leading zeros
    Size remainder = 0;

    bool operator<(const Start& other) const {
      return std::tie(at, on_low, on_high, begun, remainder) <
             std::tie(other.at, other.on_low, other.on_high, other.begun, other.remainder);
    }
  };
  struct Rest {
    Rule rule = RuleSet::nothing;
    bool may_be_zeros = false;
  };

  Rest from(Start start) {
    const int at = start.at;
    if (at > last_place_ && start.remainder != 0) return {};
    if (at == width_) return {RuleSet::empty, true};
    start.on_low = start.on_low && low_.find_first_not_of('0', at) != std::string::npos;
    start.on_high = start.on_high && high_.find_first_not_of('9', at) != std::string::npos;
    if (const auto known = known_.find(start); known != known_.end()) return known->second;
    if (known_.size() > most_number_states) fail("it has too many multiples between its bounds");

    Rest result;
    std::vector<Rule> ways;
    std::map<Rule, ByteSet> digits;  // by what follows them
    const char most = at > last_place_ ? '0' : start.on_high ? high_[at] : '9';
    for (char digit = start.on_low ? low_[at] : '0'; digit <= most; ++digit) {
      const bool written = start.begun || digit != '0' || at == units;
      const Size remainder = (start.remainder * 10 + digit - '0') % divisor_;
      const Rest rest = from({at + 1, start.on_low && digit == low_[at],
                              start.on_high && digit == high_[at], written, remainder});
      if (rest.rule == RuleSet::nothing) continue;
      if (digit == '0') result.may_be_zeros = rest.may_be_zeros;
      if (written) digits[rest.rule].set(digit);
      if (!written) ways.push_back(rest.rule);
    }
    for (const auto& [rest, bytes] : digits)
      ways.push_back(rules_.sequence({rules_.byte(bytes), rest}));
    result.rule = rules_.choice(ways);
    if (at == most_digits) result.rule = rules_.sequence({rules_.literal("."), result.rule});
    if (at >= most_digits && result.may_be_zeros) result.rule = rules_.optional(result.rule);
    return known_[start] = result;
  }

  RuleSet& rules_;
  std::string low_;
  std::string high_;
  int width_;
  int last_place_;  // that may hold another digit than zero
  Size divisor_;    // of the digits up to there
  std::map<Start, Rest> known_;
};

// A mask on a digit changes the value, so this admits nearly all that stays within a double's
// range.
Rule any_number(RuleSet& rules) {
  const auto digits = [&](int least, int most) {
    return rules.repeat(rules.byte('0', '9'), least, most);
  };
  const auto maybe = [&](std::string_view text) { return rules.optional(rules.literal(text)); };
  const Rule whole =
      rules.choice({rules.literal("0"),
                    rules.sequence({rules.byte('1', '9'), digits(0, most_free_digits - 1)})});
  const Rule fraction = rules.sequence({rules.literal("."), digits(1, most_free_digits)});
  const Rule power = rules.choice({rules.sequence({rules.literal("-"), digits(1, 3)}),
                                   rules.sequence({maybe("+"), maybe("1"), digits(1, 2)})});
  const Rule exponent = rules.sequence({rules.byte(ByteSet().set('e').set('E')), power});
  return rules.sequence({maybe("-"), whole, rules.optional(fraction), rules.optional(exponent)});
}

}  // namespace

Decimal::Decimal(std::string_view number) {
  const std::size_t end = std::min(number.find_first_of("eE"), number.size());
  if (end < number.size()) exponent = std::stoi(std::string(number.substr(end + 1)));
  if (const std::size_t point = number.find('.'); point < end) exponent -= end - point - 1;
  for (const char digit : number.substr(0, end)) {
    if (digit > '0' || (digit == '0' && !digits.empty())) digits += digit;
  }
  for (; digits.ends_with('0'); ++exponent) digits.pop_back();
}

bool Decimal::is_multiple_of(const Decimal& step) const {
  if (digits.empty() || exponent < step.exponent) return digits.empty();
  const Size divisor = std::stoll(step.digits);
  Size remainder = 0;
  for (const char digit : digits + std::string(exponent - step.exponent, '0'))
    remainder = (remainder * 10 + digit - '0') % divisor;
  return remainder == 0;
}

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
    // A reader rounds a longer number, which is then no multiple.
    if (range.step && std::isinf(high.value))
      high = {std::max(exact_in_double, 10 * low.value), true};
    return DigitRange(rules, nearest_digits(low, decimals, 1), nearest_digits(high, decimals, -1),
                      range.step)
        .numbers();
  };
  if (!range.integer && !range.step && std::isinf(range.low.value) &&
      std::isinf(range.high.value)) {
    return any_number(rules);
  }
  const Bound low = range.integer ? range.low : as_double(range.low, 1);
  const Bound high = range.integer ? range.high : as_double(range.high, -1);
  const Rule positive = magnitudes(low.value < 0 ? Bound{} : low, high);
  const Rule negative =
      magnitudes(high.value < 0 ? Bound{-high.value, high.exclusive} : Bound{0, true},
                 {-low.value, low.exclusive});
  return rules.choice({positive, rules.sequence({rules.literal("-"), negative})});
}

}  // namespace kogia::grammar
