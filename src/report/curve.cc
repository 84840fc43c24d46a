#include "report/curve.h"

#include <algorithm>
#include <cmath>

namespace kogia {

void Curve::add(double x, double y) {
  if (!std::isfinite(x) || !std::isfinite(y)) return;
  if (std::ssize(runs_) == most_points && runs_.back().count == run_length_) {
    run_length_ *= 2;
    for (Size i = 0; i < most_points / 2; ++i) {
      const Point left = runs_[2 * i].sum;
      const Point right = runs_[2 * i + 1].sum;
      runs_[i] = {{left.x + right.x, left.y + right.y}, run_length_};
    }
    runs_.resize(most_points / 2);
  }
  if (runs_.empty() || runs_.back().count == run_length_) runs_.emplace_back();
  Run& run = runs_.back();
  run = {{run.sum.x + x, run.sum.y + y}, run.count + 1};
}

std::vector<Point> Curve::points() const {
  std::vector<Point> means;
  means.reserve(runs_.size());
  for (const auto& [sum, count] : runs_) means.push_back({sum.x / count, sum.y / count});
  return means;
}

std::vector<Point> Curve::smoothed() const {
  const std::vector<Point> raw = points();
  const Size count = std::ssize(raw);
  std::vector<Point> smooth = raw;
  for (Size i = 0; i < count; ++i) {
    // Narrow at the start, where curves bend most.
    const Size radius = std::min(count / 50, i / 4);
    const Size end = std::min(i + radius + 1, count);
    double sum = 0;
    for (Size j = i - radius; j < end; ++j) sum += raw[j].y;
    smooth[i].y = sum / static_cast<double>(end - i + radius);
  }
  return smooth;
}

}  // namespace kogia
