#include "base/fs/files.h"
#include "base/fs/output.h"
#include "kogia/plan.h"
#include "report/axis.h"
#include "report/charts.h"

namespace kogia {
namespace {

template <class Value>
Html draw_over_context(const std::vector<ModelPlan>& plans, Value ContextCost::*member) {
  LineChart chart{.x_name = "tokens of context", .logarithmic = true, .logarithmic_x = true};
  for (const ModelPlan& plan : plans) {
    std::vector<Point> points;
    for (const ContextCost& cost : plan.curve) {
      if (cost.context < plan.cost.context / 1024) continue;  // nothing happens there
      points.push_back({static_cast<double>(cost.context), static_cast<double>(cost.*member)});
    }
    chart.lines.push_back({plan.name, points, std::ssize(chart.lines)});
  }
  return draw(chart);
}

}  // namespace

void write_plan_page(const std::vector<ModelPlan>& plans, const std::filesystem::path& out) {
  Page page("What a long context costs");
  TextTable rows = {{"model", "context", "weights", "cache", "FLOPs a token", "decode", "prefill"}};
  for (const ModelPlan& plan : plans) {
    const ContextCost& cost = plan.cost;
    rows.push_back({plan.name, std::to_string(cost.context), readable_bytes(plan.weight_bytes),
                    readable_bytes(cost.cache_bytes), short_number(cost.flops_per_token),
                    short_number(cost.decode_tokens_per_second, 2),
                    short_number(cost.prefill_tokens_per_second, 2)});
  }
  page.table(rows, "<>>>>>>");
  page.paragraph(
      "Speeds are estimates in tokens a second, for the machine that made this page, if all fits "
      "in its memory. All axes are logarithmic.");
  page.figure("Cache", "Bytes for one sequence.",
              draw_over_context(plans, &ContextCost::cache_bytes));
  page.figure("Arithmetic", "Multiplications and additions for the next token.",
              draw_over_context(plans, &ContextCost::flops_per_token));
  page.figure("Decode", "Tokens a second.",
              draw_over_context(plans, &ContextCost::decode_tokens_per_second));
  page.figure("Prefill", "Tokens a second, at that depth.",
              draw_over_context(plans, &ContextCost::prefill_tokens_per_second));
  NamedOutput(out, html_file).write(page.html());
}

}  // namespace kogia
