#include "report/training_charts.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "report/charts.h"
#include "train/expert_load.h"

namespace kogia {
namespace {

using Steps = std::span<const TrainingStep>;

// `read` gives a step's number, or an optional one.
template <class Read>
Curve curve_of(Steps steps, const Read& read) {
  Curve curve;
  for (const TrainingStep& step : steps) {
    const std::optional<double> value = std::invoke(read, step);
    if (value) curve.add(static_cast<double>(step.step), *value);
  }
  return curve;
}

template <class Read>
LineChart::Line validation_line(Steps steps, const std::string& name, Size colour,
                                const Read& read) {
  Curve curve;
  const auto add = [&](Size step, const std::optional<Validation>& validation) {
    if (!validation) return;
    const std::optional<double> value = std::invoke(read, *validation);
    if (value) curve.add(static_cast<double>(step), *value);
  };
  for (const TrainingStep& step : steps) {
    add(step.step - 1, step.initial_validation);
    add(step.step, step.validation);
  }
  return {.name = name, .points = curve.points(), .colour = colour, .dotted = true};
}

void add_smoothed(LineChart& chart, const std::string& name, const Curve& curve, Size colour) {
  chart.lines.push_back({.name = "", .points = curve.points(), .colour = colour, .faint = true});
  chart.lines.push_back({name, curve.smoothed(), colour});
}

// With a mark where each later stage starts.
LineChart empty_chart(Steps steps) {
  constexpr Size most_marks = 8;
  LineChart chart{.x_name = "step"};
  for (std::size_t i = 1; i < steps.size() && std::ssize(chart.marks) < most_marks; ++i) {
    if (steps[i].stage == steps[i - 1].stage) continue;
    const std::string stage = steps[i].stage == "indexer_warm_up" ? "indexer only" : steps[i].stage;
    chart.marks.push_back({static_cast<double>(steps[i - 1].step), stage + " →"});
  }
  return chart;
}

void add_noisy_figure(Page& page, Steps steps, std::string_view title, std::string_view caption,
                      const Curve& curve) {
  if (curve.empty()) return;
  LineChart chart = empty_chart(steps);
  chart.from_zero = true;
  add_smoothed(chart, "", curve, 0);
  page.figure(title, caption, draw(chart));
}

// A share or a reward, in each step's samples and on the validation rows.
void add_score(Page& page, Steps steps, std::string_view title, std::string_view caption,
               std::optional<double> TrainingStep::*of_step,
               std::optional<double> Validation::*held_out) {
  const Curve curve = curve_of(steps, of_step);
  if (curve.empty()) return;
  LineChart chart = empty_chart(steps);
  add_smoothed(chart, "training", curve, 0);
  chart.lines.push_back(validation_line(steps, "validation", 1, held_out));
  page.figure(title, caption, draw(chart));
}

void add_losses(Page& page, Steps steps, Method method) {
  LineChart losses = empty_chart(steps);
  add_smoothed(losses, "training", curve_of(steps, &TrainingStep::loss), 0);
  add_smoothed(losses, "MTP", curve_of(steps, &TrainingStep::drafter_loss), 2);
  // The final validation reads more text than the others, so joining them would show a false step.
  const auto& initial = steps.front().initial_validation;
  const auto loss_on = [&](bool sample) {
    return [&initial, sample, method](const Validation& validation) {
      const bool is_sample =
          method != Method::pretrain || !initial || validation.tokens == initial->tokens;
      return is_sample == sample ? std::optional(validation.loss) : std::nullopt;
    };
  };
  losses.lines.push_back(validation_line(steps, "validation", 1, loss_on(true)));
  losses.lines.push_back(validation_line(steps, "on more text", 3, loss_on(false)));
  const std::string_view what =
      method == Method::dpo       ? "DPO's loss for a pair, which starts at ln 2"
      : method == Method::distill ? "KL divergence from the teacher, in nats a token"
                                  : "Cross-entropy in nats a token";
  page.figure("Loss", fmt::format("{}. Thick lines are smoothed.", what), draw(losses));

  // The first steps' fall flattens all that follows.
  const double start = static_cast<double>(steps.back().step) / 4;
  for (LineChart::Line& line : losses.lines) {
    std::erase_if(line.points, [&](Point point) { return point.x < start; });
  }
  page.figure("Loss, closer", "The last three quarters of the run.", draw(losses));
}

void add_updates(Page& page, Steps steps) {
  LineChart rates = empty_chart(steps);
  rates.from_zero = true;
  rates.lines.push_back({"", curve_of(steps, &TrainingStep::learning_rate).points()});
  page.figure("Learning rate", "Of the weights that each step moves.", draw(rates));

  LineChart norms = empty_chart(steps);
  norms.logarithmic = true;
  const auto norm = [](const TrainingStep& step) {  // a frozen model has none
    return step.gradient_norm > 0 ? std::optional(step.gradient_norm) : std::nullopt;
  };
  add_smoothed(norms, "", curve_of(steps, norm), 0);
  page.figure("Gradient norm", "Before clipping.", draw(norms));
}

std::string layer_name(const ModelConfig& config, Size layer) {
  const Size layers = std::ssize(config.layers);
  if (layer >= layers) return fmt::format("MTP {}", layer - layers + 1);
  const bool hashed = config.layers[layer].feed_forward == FeedForwardKind::hashed_experts;
  return fmt::format("{} {}", hashed ? "hash" : "layer", layer);
}

// A line for each of a few steps, from the first to the last that has these.
void add_by_layer(Page& page, Steps steps, std::string_view title, std::string_view caption,
                  std::vector<double> TrainingStep::*values) {
  std::vector<const TrainingStep*> measured;
  for (const TrainingStep& step : steps) {
    if (!(step.*values).empty()) measured.push_back(&step);
  }
  const Size lines = std::min<Size>(std::ssize(measured), 4);
  LineChart chart{.x_name = "layer", .logarithmic = true};
  for (Size i = 0; i < lines; ++i) {
    const TrainingStep& step =
        *measured[i * (std::ssize(measured) - 1) / std::max<Size>(lines - 1, 1)];
    Curve curve;
    for (double layer = 0; const double value : step.*values) {
      if (value > 0) curve.add(layer, value);
      ++layer;
    }
    chart.lines.push_back({.name = fmt::format("step {}", step.step),
                           .points = curve.points(),
                           .colour = i,
                           .dotted = true});
  }
  page.figure(title, caption, draw(chart));
}

void add_layers(Page& page, Steps steps) {
  if (std::ranges::all_of(steps, [](const auto& step) { return step.residual_rms.empty(); }))
    return;
  page.heading("Layers");
  add_by_layer(page, steps, "Activations",
               "The root mean square of the residual after each layer. Where it grows large, later "
               "layers change it little.",
               &TrainingStep::residual_rms);
  add_by_layer(page, steps, "Gradients", "The norm of the loss's gradient in that residual.",
               &TrainingStep::residual_gradient);
}

void add_experts(Page& page, Steps steps, const ModelConfig& config) {
  const TrainingStep* last = last_with_loads(steps);
  const Curve busiest = curve_of(steps, &TrainingStep::busiest_expert);
  if (last == nullptr && busiest.empty()) return;
  page.heading("Experts");
  if (last != nullptr) {
    HeatMap map{.column_name = "expert"};
    for (Size layer = 0; layer < std::ssize(last->expert_load); ++layer) {
      const std::vector<Size>& tokens = last->expert_load[layer];
      if (!tokens.empty()) map.rows.push_back({layer_name(config, layer), relative_load(tokens)});
    }
    page.figure(
        "Load of each expert",
        fmt::format("Tokens over the layer's mean, towards step {}. 1 is even.", last->step),
        draw(map));
  }
  add_noisy_figure(page, steps, "Busiest expert",
                   "Its load over the mean in one batch, in the worst learned router but MTP's.",
                   busiest);
}

void add_indexer(Page& page, Steps steps) {
  const auto recall_line = [&](const std::string& name, Size colour, double Recall::*quarter) {
    return validation_line(steps, name, colour, [&](const Validation& validation) {
      return validation.recall ? std::optional(*validation.recall.*quarter) : std::nullopt;
    });
  };
  LineChart recall = empty_chart(steps);
  recall.from_zero = true;
  recall.lines = {recall_line("best possible", 2, &Recall::best),
                  recall_line("most recent", 1, &Recall::recent),
                  recall_line("indexer's", 0, &Recall::indexer)};
  const bool has_recall = !recall.lines.front().points.empty();
  const Curve loss = curve_of(steps, &TrainingStep::indexer_loss);
  if (!has_recall && loss.empty()) return;

  page.heading("Indexer");
  if (has_recall) {
    page.figure("Recall", "The share of attention's mass that a quarter of the entries holds.",
                draw(recall));
  }
  add_noisy_figure(page, steps, "Indexer loss",
                   "KL divergence from attention, summed over layers. Once sparse, over the chosen "
                   "entries only.",
                   loss);
}

}  // namespace

void add_training_charts(Page& page, Steps steps, const ModelConfig& config, Method method) {
  if (steps.empty()) return;
  page.heading("Training");
  add_score(page, steps, "Reward", "The mean of sampled answers, and of greedy ones in validation.",
            &TrainingStep::reward, &Validation::reward);
  if (method != Method::grpo) add_losses(page, steps, method);  // whose mean is 0 in any group
  add_score(page, steps, "Accuracy", "The share of pairs whose chosen answer has gained more.",
            &TrainingStep::accuracy, &Validation::accuracy);
  add_noisy_figure(page, steps, "Answer length", "In tokens.",
                   curve_of(steps, &TrainingStep::answer_tokens));
  add_noisy_figure(page, steps, "KL divergence", "From the starting model, in nats a token.",
                   curve_of(steps, &TrainingStep::kl));
  add_updates(page, steps);
  add_layers(page, steps);
  add_experts(page, steps, config);
  add_indexer(page, steps);
}

}  // namespace kogia
