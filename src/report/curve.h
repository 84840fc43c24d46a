#pragma once

#include <vector>

#include "base/integers.h"

namespace kogia {

struct Point {
  double x = 0;
  double y = 0;
};

// Any number of points in bounded room: past `most_points`, neighbours merge into their mean.
class Curve {
 public:
  static constexpr Size most_points = 512;

  // In order of x. A point that is not finite is left out.
  void add(double x, double y);

  [[nodiscard]] bool empty() const { return runs_.empty(); }
  [[nodiscard]] std::vector<Point> points() const;
  // A centred moving mean, which does not lag behind a falling loss as an exponential one does.
  [[nodiscard]] std::vector<Point> smoothed() const;

 private:
  struct Run {
    Point sum;
    Size count = 0;
  };

  std::vector<Run> runs_;
  Size run_length_ = 1;
};

}  // namespace kogia
