#pragma once

#include <fmt/format.h>

#include <algorithm>

#include "backend/cuda/device/cuda_device.h"

namespace kogia {

// Launches of one kernel and grid are one row.
inline void print_launches(std::string_view title, const std::vector<cuda::LaunchTime>& launches) {
  struct Row {
    cuda::LaunchTime sum;
    Size count = 0;
  };
  std::vector<Row> rows;
  double all = 0;
  for (const cuda::LaunchTime& launch : launches) {
    auto row = std::ranges::find_if(rows, [&](const Row& other) {
      return other.sum.kernel == launch.kernel && other.sum.blocks == launch.blocks;
    });
    if (row == rows.end()) row = rows.insert(row, Row{{launch.kernel, launch.blocks}});
    row->sum.seconds += launch.seconds;
    ++row->count;
    all += launch.seconds;
  }
  fmt::print("\n{}: {} launches, {:.3f} ms\n{:<36} {:>8} {:>6} {:>10} {:>6}\n", title,
             launches.size(), 1e3 * all, "kernel", "blocks", "count", "µs each", "share");
  for (const auto& [sum, count] : rows) {
    fmt::print("{:<36} {:>8} {:>6} {:>10.1f} {:>5.1f}%\n", sum.kernel, sum.blocks, count,
               1e6 * sum.seconds / static_cast<double>(count), 100 * sum.seconds / all);
  }
}

}  // namespace kogia
