#include <cmath>

#include "base/fs/files.h"
#include "kogia/plan.h"
#include "report/axis.h"
#include "report/charts.h"
#include "report/comparison_page.h"
#include "report/escape.h"
#include "report/training_charts.h"
#include "support/support.h"

namespace kogia::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::vector<std::string> labels(Extent extent, bool logarithmic = false) {
  std::vector<std::string> texts;
  for (const Axis::Tick& tick : Axis(extent, logarithmic).ticks()) texts.push_back(tick.label);
  return texts;
}

TEST(Page, TextStaysText) {
  const std::string text = "<x y='1' z=\"2\">&amp;";
  Page page(text);
  page.heading(text);
  page.paragraph(text);
  page.quotation(text);
  page.facts({{text, text}});
  page.table({{text}, {text}}, "<");
  page.figure(text, text, draw(LineChart{text, {{text, {{0, 0}, {2, 1}}}}, {{1, text}}}));
  page.figure(text, text, draw(HeatMap{text, {{text, {0.5, 1.5}}}}));
  page.figure(text, text, draw_bars({{text, text, 1}}));
  page.figure(text, text, draw_spread({{text, text, 1, {1}}}));
  EXPECT_THAT(page.html(), AllOf(Not(HasSubstr("<x")), Not(HasSubstr("y='1'")),
                                 Not(HasSubstr("z=\"2")), Not(HasSubstr("&amp;"))));
  EXPECT_EQ(escape_html("é\x1b\xff\n<"), "é\uFFFD\uFFFD\n&#60;");
}

TEST(Page, MarkdownCellsStayText) {
  Comparison comparison;
  comparison.match = Match::none;
  RecipeResult& recipe = comparison.recipes.emplace_back();
  recipe.name = "x|<i>\n[y](z)";
  recipe.diverged_seeds = {1};
  EXPECT_THAT(comparison_markdown(comparison),
              AllOf(HasSubstr("| seeds |\n|---|---:|"),
                    HasSubstr("---:|\n| x\\|\\<i\\>\uFFFD\\[y\\](z) | - |")));
}

TEST(Page, ReplacesOnlyPages) {
  TemporaryFolder folder;
  const auto file = folder.path() / "page";
  for (int time = 0; time < 2; ++time) write_plan_page({}, file);
  EXPECT_THAT(error_of([&] { write_plan_page({}, folder.write("notes", "mine")); }),
              HasSubstr("is not an HTML page"));
}

TEST(Page, APlanKeepsSmallModelsOffTheAxis) {
  const TemporaryFolder folder;
  std::vector<ModelPlan> plans(3);
  for (Size bytes = 1; ModelPlan & model : plans) {
    bytes *= 100;
    for (const Size context : {1, 10, 100}) model.curve.push_back({context, bytes});
  }
  write_plan_page(plans, folder.path() / "page");
  EXPECT_THAT(read_file(folder.path() / "page", 1 << 20),
              HasSubstr("'0.0,500.0 500.0,500.0 1000.0,500.0 '"));
}

TEST(Axis, MarksRoundValues) {
  EXPECT_THAT(labels({0, 0.003}),
              ElementsAre("0", "0.0005", "0.001", "0.0015", "0.002", "0.0025", "0.003"));
  EXPECT_THAT(labels({1, 1e6}), ElementsAre("200k", "400k", "600k", "800k", "1M"));
  EXPECT_THAT(labels({0.4, 11}, true), ElementsAre("0.5", "1", "2", "5", "10"));
}

TEST(Charts, DrawOnlyFiniteNumbers) {
  const std::vector<std::vector<double>> cases = {
      {}, {0}, {3, 3}, {NAN, 1}, {INFINITY, 1, 2}, {1e-320, 1e300}, {-1e300, 1e300}};
  for (const std::vector<double>& values : cases) {
    LineChart chart{"x", {{}}};
    std::vector<ChartRow> rows;
    for (const double value : values) {
      chart.lines[0].points.push_back({static_cast<double>(rows.size()), value});
      rows.push_back({"a", "b", value, values});
    }
    std::string markup = draw(chart).markup + draw_bars(rows).markup + draw_spread(rows).markup +
                         draw(HeatMap{"x", {{"y", values}}}).markup;
    chart.logarithmic = chart.logarithmic_x = true;
    markup += draw(chart).markup;
    EXPECT_THAT(markup, AllOf(Not(HasSubstr("nan")), Not(HasSubstr("inf"))))
        << testing::PrintToString(values);
  }
}

TEST(Curve, KeepsAMillionPointsInBoundedRoom) {
  Curve curve;
  for (int step = 1; step <= 1'000'000; ++step) curve.add(step, 2.0 * step);
  const std::vector<Point> points = curve.points();
  EXPECT_LE(std::ssize(points), Curve::most_points);
  EXPECT_GT(points.back().x, 995'000);
  for (const Point point : points) EXPECT_EQ(point.y, 2 * point.x);
}

TEST(TrainingCharts, ShowEveryFigureInABoundedPage) {
  ModelConfig config;
  config.layers.resize(2);
  std::vector<TrainingStep> steps(50'000);
  for (Size i = 0; i < std::ssize(steps); ++i) {
    TrainingStep& step = steps[i];
    step.step = i + 1;
    step.loss = step.gradient_norm = step.learning_rate = 2 + std::sin(i);
    step.drafter_loss = step.indexer_loss = step.busiest_expert = step.loss;
    step.stage = i < 1000 ? "dense" : "sparse";
    step.validation.emplace().recall.emplace();
  }
  steps.back().expert_load = {{}, {1, 3}, {2, 2}};
  Page page("");
  add_training_charts(page, steps, config, Method::pretrain);
  EXPECT_LT(page.html().size(), 150'000U);
  for (const char* text : {">validation<", ">MTP<", ">sparse →<", ">layer 1<", ">MTP 1<", ">1.50<",
                           ">most recent<", ">Indexer loss<", ">Learning rate<"}) {
    EXPECT_NE(page.html().find(text), std::string::npos) << text;
  }
}

}  // namespace
}  // namespace kogia::test
