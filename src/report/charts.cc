#include "report/charts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report/axis.h"
#include "report/escape.h"

namespace kogia {
namespace {

constexpr Size colours = 10;  // the page's classes c0 to c9
constexpr Size most_dots = 40;
constexpr Size text_height = 15;  // pixels

std::string legend_entry(Size colour, std::string_view name) {
  return fmt::format("<span><i class='c{}'></i>{}</span>", colour % colours, escape_html(name));
}

std::string bottom_label(double percent, int drop, std::string_view text) {
  return fmt::format("<text x='{:.2f}%' y='100%' dy='{}' text-anchor='middle'>{}</text>", percent,
                     drop, escape_html(text));
}

std::string left_label(double percent, std::string_view text) {
  return fmt::format("<text x='-6' y='{:.2f}%' dy='4' text-anchor='end'>{}</text>", percent,
                     escape_html(text));
}

std::string vertical_rule(std::string_view style, double percent) {
  return fmt::format("<line class='{0}' x1='{1:.2f}%' x2='{1:.2f}%' y2='100%'/>", style, percent);
}

Html plot(std::string_view legend, Size height, std::string_view shapes, std::string_view x_name,
          Size headroom = 0) {
  return {
      fmt::format("<div class='legend'>{}</div>"
                  "<div class='plot' style='padding-top:{}px'><svg height='{}'>{}{}</svg></div>\n",
                  legend, headroom, height, shapes, bottom_label(50, 34, x_name))};
}

bool can_draw(const LineChart& chart, Point point) {
  return std::isfinite(point.x) && std::isfinite(point.y) && (point.y > 0 || !chart.logarithmic) &&
         (point.x > 0 || !chart.logarithmic_x);
}

std::string draw_line(const LineChart& chart, const LineChart::Line& line, const Axis& across,
                      const Axis& up) {
  const Size count = std::ssize(line.points);
  const bool dotted = count == 1 || (line.dotted && count <= most_dots);
  std::string path;
  std::string dots;
  for (const Point point : line.points) {
    if (!can_draw(chart, point)) continue;
    const double x = across.percent(point.x);
    const double y = 100 - up.percent(point.y);
    path += fmt::format("{:.1f},{:.1f} ", 10 * x, 10 * y);
    if (dotted) dots += fmt::format("<circle cx='{:.2f}%' cy='{:.2f}%' r='3'/>", x, y);
  }
  return fmt::format(
      "\n<g class='c{}'><svg viewBox='0 0 1000 1000' preserveAspectRatio='none'>"
      "<polyline{} points='{}'/></svg>{}</g>",
      line.colour % colours, line.faint ? " class='faint'" : "", path, dots);
}

std::string labelled_row(const ChartRow& row, std::string_view shapes) {
  return fmt::format(
      "<div class='row'><span>{}</span><span>{}</span></div>"
      "<svg height='14' class='c{}'><rect class='panel' width='100%' height='14'/>{}</svg>\n",
      escape_html(row.name), escape_html(row.reading), row.colour % colours, shapes);
}

}  // namespace

Html draw(const LineChart& chart) {
  Extent xs;
  Extent ys;
  if (chart.from_zero && !chart.logarithmic) ys.include(0);
  for (const auto& line : chart.lines) {
    for (const Point point : line.points) {
      if (!can_draw(chart, point)) continue;
      xs.include(point.x);
      ys.include(point.y);
    }
  }
  const Axis across(xs, chart.logarithmic_x);
  const Axis up(ys, chart.logarithmic);

  std::string shapes;
  for (const auto& [percent, label] : up.ticks()) {
    shapes += fmt::format("<line class='grid' x2='100%' y1='{0:.2f}%' y2='{0:.2f}%'/>{1}",
                          100 - percent, left_label(100 - percent, label));
  }
  for (const auto& [percent, label] : across.ticks()) {
    shapes += vertical_rule("grid", percent) + bottom_label(percent, 18, label);
  }
  Size headroom = 0;  // each label has a line above the plot, clear of curves and other labels
  for (const auto& [x, label] : std::vector(chart.marks.rbegin(), chart.marks.rend())) {
    if (!(x >= xs.least && x <= xs.most)) continue;
    const double percent = across.percent(x);
    const bool leftwards = percent > 60;
    shapes += fmt::format(
        "<line class='mark' x1='{0:.2f}%' x2='{0:.2f}%' y1='{1}' y2='100%'/>"
        "<text x='{0:.2f}%' dx='{2}' y='{1}' dy='9' text-anchor='{3}'>{4}</text>",
        percent, -(headroom + text_height), leftwards ? -4 : 4, leftwards ? "end" : "start",
        escape_html(label));
    headroom += text_height;
  }
  std::string legend;
  for (const auto& line : chart.lines) {
    if (line.points.empty()) continue;
    shapes += draw_line(chart, line, across, up);
    if (!line.name.empty()) legend += legend_entry(line.colour, line.name);
  }
  return plot(legend, 200, shapes, chart.x_name, headroom);
}

Html draw(const HeatMap& map) {
  const double height = 100.0 / static_cast<double>(std::max<std::size_t>(map.rows.size(), 1));
  std::string shapes = "<rect class='panel' width='100%' height='100%'/>";
  double top = 0;
  for (const auto& [name, ratios] : map.rows) {
    shapes += left_label(top + height / 2, name);
    const Size count = std::ssize(ratios);
    const double width = 100.0 / static_cast<double>(std::max<Size>(count, 1));
    for (Size column = 0; column < count; ++column) {
      const double left = width * static_cast<double>(column);
      if (&name == &map.rows.back().name && column % divide_up(count, 8) == 0) {
        shapes += bottom_label(left + width / 2, 18, std::to_string(column));
      }
      const double ratio = ratios[column];
      if (!std::isfinite(ratio)) continue;
      shapes += fmt::format(
          "<rect class='c{}' x='{:.2f}%' y='{:.2f}%' width='{:.2f}%' height='{:.2f}%' "
          "opacity='{:.2f}'><title>{} {}: {:.2f}</title></rect>",
          ratio < 1 ? 0 : 1, left, top, width, height, std::min(std::abs(ratio - 1), 1.0),
          escape_html(map.column_name), column, ratio);
      if (count > 8) continue;  // no room for figures
      shapes += fmt::format(
          "<text class='cell' x='{:.2f}%' y='{:.2f}%' dy='4' text-anchor='middle'>{:.2f}</text>",
          left + width / 2, top + height / 2, ratio);
    }
    shapes += '\n';
    top += height;
  }
  return plot(
      legend_entry(0, "0") + legend_entry(1, "2 or more"),
      std::max<Size>(std::min<Size>(200, 40 * std::ssize(map.rows)), 16 * std::ssize(map.rows)),
      shapes, map.column_name);
}

Html draw_bars(const std::vector<ChartRow>& rows) {
  Extent extent;
  extent.include(0);
  for (const ChartRow& row : rows) extent.include(row.value);
  const Axis axis(extent);
  Html chart;
  for (const ChartRow& row : rows) {
    const double width = std::isfinite(row.value) ? axis.percent(row.value) : 0;
    chart.markup += labelled_row(row, fmt::format("<rect width='{:.2f}%' height='14'/>", width));
  }
  return chart;
}

Html draw_spread(const std::vector<ChartRow>& rows) {
  Extent extent;
  for (const ChartRow& row : rows) {
    extent.include(row.value);
    for (const double sample : row.samples) extent.include(sample);
  }
  const double margin = (extent.most - extent.least) / 12;
  const Axis axis({extent.least - margin, extent.most + margin});

  std::string grid;
  std::string labels;
  for (const auto& [percent, label] : axis.ticks()) {
    grid += vertical_rule("grid", percent);
    if (percent > 3 && percent < 97) labels += bottom_label(percent, -2, label);
  }
  Html chart;
  for (const ChartRow& row : rows) {
    std::string shapes = grid;
    Extent range;
    for (const double sample : row.samples) {
      if (!std::isfinite(sample)) continue;
      range.include(sample);
      shapes +=
          fmt::format("<circle cx='{:.2f}%' cy='7' r='4' opacity='.6'/>", axis.percent(sample));
    }
    if (range.least < range.most) {
      shapes += fmt::format("<line class='range' x1='{:.2f}%' x2='{:.2f}%' y1='7' y2='7'/>",
                            axis.percent(range.least), axis.percent(range.most));
    }
    if (std::isfinite(row.value)) shapes += vertical_rule("range", axis.percent(row.value));
    chart.markup += labelled_row(row, shapes);
  }
  chart.markup += fmt::format("<svg height='20'>{}</svg>\n", labels);
  return chart;
}

}  // namespace kogia
