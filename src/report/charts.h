#pragma once

// Charts for a Page. Their shapes stretch with the window while their text keeps its size, so they
// can be read on a phone. Values that are not finite are left out.

#include <string>
#include <vector>

#include "report/curve.h"
#include "report/page.h"

namespace kogia {

struct LineChart {
  struct Line {
    std::string name;  // none keeps it out of the legend
    std::vector<Point> points;
    Size colour = 0;
    bool faint = false;
    bool dotted = false;  // marks each point, if there are few
  };
  // A labelled vertical rule.
  struct Mark {
    double x = 0;
    std::string label;
  };

  std::string x_name;
  std::vector<Line> lines{};
  std::vector<Mark> marks{};
  bool from_zero = false;
  bool logarithmic = false;  // in y
  bool logarithmic_x = false;
};

// One labelled row of a bar chart or a spread chart.
struct ChartRow {
  std::string name;
  std::string reading;  // the value in words
  double value = 0;
  std::vector<double> samples{};  // what a spread chart's value is the mean of
  Size colour = 0;
};

// Ratios around 1: blue towards 0, and orange towards 2 and beyond.
struct HeatMap {
  struct Row {
    std::string name;
    std::vector<double> ratios;
  };

  std::string column_name;
  std::vector<Row> rows{};
};

Html draw(const LineChart& chart);
Html draw(const HeatMap& map);
// Bars from zero.
Html draw_bars(const std::vector<ChartRow>& rows);
// Each value among its samples, on an axis that spans only them.
Html draw_spread(const std::vector<ChartRow>& rows);

}  // namespace kogia
