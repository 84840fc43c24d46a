#pragma once

#include <limits>
#include <string>
#include <vector>

namespace kogia {

// The least and greatest of the finite values seen.
struct Extent {
  double least = std::numeric_limits<double>::infinity();
  double most = -std::numeric_limits<double>::infinity();

  void include(double value);
};

// Places values along one side of a chart, and marks round ones.
class Axis {
 public:
  struct Tick {
    double percent = 0;
    std::string label;
  };

  // A logarithmic axis needs a positive extent.
  explicit Axis(Extent extent, bool logarithmic = false);

  [[nodiscard]] double percent(double value) const;
  [[nodiscard]] std::vector<Tick> ticks() const;

 private:
  [[nodiscard]] std::vector<double> round_values() const;

  Extent extent_;
  bool logarithmic_;
};

// "0.25", "3e-05", "12k", "1.5M"
std::string short_number(double value, int digits = 3);

}  // namespace kogia
