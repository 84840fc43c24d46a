#include "report/comparison_page.h"

#include <fmt/format.h>

#include <map>

#include "base/fs/files.h"
#include "report/charts.h"
#include "report/escape.h"

namespace kogia {
namespace {

// A recipe keeps its colour in every chart. `describe_recipe` may return nothing, to leave it out.
template <class Describe>
std::vector<ChartRow> rows_of(const Comparison& comparison, const Describe& describe_recipe) {
  std::vector<ChartRow> rows;
  for (Size index = 0; index < std::ssize(comparison.recipes); ++index) {
    const RecipeResult& recipe = comparison.recipes[index];
    if (recipe.runs.empty()) continue;
    std::optional<ChartRow> row = describe_recipe(recipe);
    if (!row) continue;
    row->colour = index;
    rows.push_back(*row);
  }
  return rows;
}

std::vector<ChartRow> spread_rows(const Comparison& comparison, Spread RecipeResult::*member,
                                  int decimals) {
  return rows_of(comparison, [&](const RecipeResult& recipe) -> std::optional<ChartRow> {
    const Spread& spread = recipe.*member;
    if (spread.values.empty()) return std::nullopt;
    return ChartRow{recipe.name, describe(spread, decimals), spread.mean(), spread.values};
  });
}

ChartRow cache_row(const RecipeResult& recipe) {
  std::string reading = fmt::format("{:g} B", recipe.cache_bytes_per_token);
  if (recipe.fixed_cache_bytes > 0) {
    reading += fmt::format(", and {} fixed", readable_bytes(recipe.fixed_cache_bytes));
  }
  return {recipe.name, reading, recipe.cache_bytes_per_token};
}

LineChart validation_curves(const Comparison& comparison) {
  LineChart chart{.x_name = "step"};
  for (const RecipeResult& recipe : comparison.recipes) {
    std::map<Size, Spread> losses;
    for (const auto& run : recipe.runs) {
      Size sample = 0;  // in tokens; the final validation may read more, and is then left out
      for (const TrainingStep& step : read_metrics(run)) {
        if (!step.validation) continue;
        if (sample == 0) sample = step.validation->tokens;
        if (step.validation->tokens == sample)
          losses[step.step].values.push_back(step.validation->loss);
      }
    }
    Curve curve;
    for (const auto& [step, loss] : losses) curve.add(static_cast<double>(step), loss.mean());
    chart.lines.push_back({recipe.name, curve.points(), std::ssize(chart.lines)});
  }
  return chart;
}

std::string markdown_table(const TextTable& rows) {
  std::string text;
  for (const auto& row : rows) {
    for (const std::string& cell : row) text += fmt::format("| {} ", escape_markdown(cell));
    text += "|\n";
    if (&row != &rows.front()) continue;
    for (std::size_t column = 0; column < row.size(); ++column) {
      text += column == 0 ? "|---" : "|---:";
    }
    text += "|\n";
  }
  return text;
}

}  // namespace

std::string describe(const Spread& spread, int decimals) {
  if (spread.values.empty()) return "-";
  std::string text = fmt::format("{:.{}f}", spread.mean(), decimals);
  if (const auto deviation = spread.deviation()) {
    text += fmt::format(" ± {:.{}f}", *deviation, decimals);
  }
  return text;
}

std::string comparison_markdown(const Comparison& comparison) {
  return fmt::format("{}\n{}\n", markdown_table(comparison.table()), comparison.terms());
}

Page comparison_page(const Comparison& comparison) {
  Page page("Comparison of recipes");
  page.paragraph(comparison.terms());
  const TextTable table = comparison.table();
  page.table(table, '<' + std::string(table.front().size() - 1, '>'));

  page.heading("Quality");
  page.figure("Validation perplexity",
              "Lower is better. Dots are seeds, and the tick is their mean.",
              draw_spread(spread_rows(comparison, &RecipeResult::perplexity, 2)));
  page.figure("Bits per byte", "The same loss, in a unit that does not depend on the tokenizer.",
              draw_spread(spread_rows(comparison, &RecipeResult::bits_per_byte, 3)));
  page.figure("Validation loss during training",
              "Nats a token on a sample of the text, averaged over seeds.",
              draw(validation_curves(comparison)));

  page.heading("Cost");
  page.figure("Cache per token", "What each further token adds, with every value in float16.",
              draw_bars(rows_of(comparison, cache_row)));
  page.figure("Training speed", "Tokens a second.",
              draw_bars(spread_rows(comparison, &RecipeResult::tokens_per_second, 0)));
  const std::vector<ChartRow> loads = spread_rows(comparison, &RecipeResult::busiest_expert, 2);
  if (!loads.empty()) {
    page.figure("Busiest expert", "Its load over the mean at the end, in the worst learned router.",
                draw_bars(loads));
  }
  return page;
}

}  // namespace kogia
