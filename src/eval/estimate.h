#pragma once

#include <cmath>

#include "kogia/evaluate.h"

namespace kogia {

// Σ amount / Σ size over independent units, with its standard error by the delta method.
class RatioEstimate {
 public:
  void add(double amount, double size = 1) {
    ++units_;
    amounts_ += amount;
    sizes_ += size;
    amount_squares_ += amount * amount;
    products_ += amount * size;
    size_squares_ += size * size;
  }

  [[nodiscard]] std::optional<Estimate> result() const {
    if (sizes_ == 0) return std::nullopt;
    const double ratio = amounts_ / sizes_;
    const double squares = amount_squares_ - 2 * ratio * products_ + ratio * ratio * size_squares_;
    return {{ratio, units_ < 2
                        ? NAN
                        : std::sqrt(std::max(squares, 0.0) * units_ / (units_ - 1)) / sizes_}};
  }

 private:
  double units_ = 0;
  double amounts_ = 0, sizes_ = 0;
  double amount_squares_ = 0, products_ = 0, size_squares_ = 0;
};

}  // namespace kogia
