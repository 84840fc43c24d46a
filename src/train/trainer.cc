#include "train/trainer.h"

#include <cmath>

#include "base/fail.h"
#include "base/timing.h"
#include "train/expert_load.h"

namespace kogia {

Trainer::Trainer(Ranks* ranks, const Recipe& recipe, const RunRecord& record, Checkpoint* start,
                 int threads, const ProgressCallback& progress)
    : recipe_(recipe),
      training_ranks_(ranks, record, optimizer_settings(recipe), start, threads, progress),
      micro_tokens_(recipe.training.micro_tokens) {
  const ModelConfig& config = model().config();
  for (Size i = 0; i < std::ssize(config.layers) + std::ssize(config.drafters); ++i) {
    const bool dense = config.layer(i).feed_forward == FeedForwardKind::dense;
    const bool is_stage = i >= std::ssize(config.layers) && config.dspark.block > 0;
    expert_load_.emplace_back(dense ? 0
                                    : (is_stage ? config.dspark.router : config.router).experts);
  }
}

StepSettings Trainer::next_settings() const {
  return step_settings(recipe_, model().config(), counters_.step + 1);
}

GpuFit Trainer::fit(StepSize size, Size wanted_tokens) {
  const GpuFit fitted = training_ranks_.fit(next_settings().objective, size, wanted_tokens);
  micro_tokens_ = fitted.micro_tokens;
  return fitted;
}

TrainingStep Trainer::step(bool measures_layers,
                           const std::function<void(TrainingStep&)>& updates) {
  measures_layers_ = measures_layers;
  TrainingStep done;
  TrainingGpu* const gpu = replica().gpu();
  if (gpu != nullptr) gpu->backend().operations = 0;
  const double seconds = seconds_of([&] { updates(done); });
  if (gpu != nullptr) done.arithmetic_share = gpu->backend().operations / seconds / gpu->peak();
  done.tokens_per_second = static_cast<double>(done.tokens) / seconds;
  done.step = ++counters_.step;
  done.tokens = counters_.tokens += done.tokens;
  done.seconds = counters_.seconds += seconds;
  return done;
}

void Trainer::update(std::span<const Excerpt> batch, TrainingStep& done) {
  StepSettings settings = next_settings();
  const Size tokens = inputs_of(batch);
  settings.objective.gives_squares = measures_layers_ && tokens > 0;
  const auto [measured, norms] = training_ranks_.step(batch, settings.objective, settings.update);
  check_losses(measured);
  if (!norms.finite()) {
    const Parameter* const first = training_ranks_.first_non_finite(true);
    diverged(first == nullptr ? "the gradient's norm" : "the gradient of " + first->name);
  }
  done.tokens += tokens;
  done.loss = measured.loss;
  done.learning_rate = settings.update.moves_model ? settings.update.learning_rate
                                                   : settings.update.indexer_learning_rate;
  done.gradient_norm = norms.model;
  done.stage = settings.stage;
  if (!model().config().drafters.empty() && settings.objective.trains_drafters)
    done.drafter_loss = measured.drafter_loss;
  if (measured.balance_loss > 0) done.balance_loss = measured.balance_loss;
  if (settings.update.moves_indexer) done.indexer_loss = measured.indexer_loss;
  count_load(measured, done);
  if (!settings.objective.gives_squares) return;
  const auto values = static_cast<double>(tokens * model().residual_width());
  done.residual_rms = measured.residual_squares;
  done.residual_gradient = measured.gradient_squares;
  for (double& squares : done.residual_rms) squares = std::sqrt(squares / values);
  for (double& squares : done.residual_gradient) squares = std::sqrt(squares);
}

Measurements Trainer::measure(std::span<const Excerpt> batch, const Measured& what) {
  Objective objective = next_settings().objective;
  objective.indexer = what.indexer.value_or(IndexerStage::fixed);
  objective.trains_drafters = false;
  objective.shares_experts &= !what.of_reference;
  objective.gives_losses = true;
  objective.gives_routes = what.with_routes;
  return training_ranks_.evaluate(batch, objective, what.of_reference);
}

void Trainer::in_parts(std::span<const Excerpt> batch, const ProgressCallback& progress,
                       const std::function<void(std::span<const Excerpt>)>& work) {
  Progress validating{"validating", Progress::Unit::tokens, 0, inputs_of(batch)};
  for (progress(validating); !batch.empty(); progress(validating)) {
    const Size end = validating.done + 4 * micro_tokens_ * training_ranks_.size();
    std::size_t count = 0;
    while (count < batch.size() && validating.done < end) validating.done += batch[count++].inputs;
    work(batch.first(count));
    batch = batch.subspan(count);
  }
}

void Trainer::count_load(const Measurements& measured, TrainingStep& done) {
  for (Size layer = 0; layer < std::ssize(measured.expert_load); ++layer) {
    const std::vector<Size>& load = measured.expert_load[layer];
    std::vector<Size>& sums = expert_load_[layer];
    std::transform(load.begin(), load.end(), sums.begin(), sums.begin(), std::plus<>());
  }
  done.busiest_expert = busiest_expert(measured.expert_load, model().config());
}

std::vector<std::vector<Size>> Trainer::take_expert_load() {
  if (std::ranges::all_of(expert_load_, [](const auto& load) { return load.empty(); })) return {};
  std::vector<std::vector<Size>> taken = expert_load_;
  for (std::vector<Size>& load : expert_load_) std::ranges::fill(load, 0);
  return taken;
}

void Trainer::check_finite(std::span<const Excerpt> batch) {
  if (const Parameter* const first = training_ranks_.first_non_finite(false))
    diverged("the weight " + first->name);
  check_losses(training_ranks_.evaluate(batch, next_settings().objective));
}

void Trainer::check_losses(const Measurements& measured) const {
  if (const std::string_view name = non_finite_loss(measured); !name.empty()) diverged(name);
}

void Trainer::diverged(std::string_view what) const {
  if (counters_.step == 0) {
    fail(
        "{} is not finite at step 1, before any update: the first weights are at fault, or the "
        "model's settings make its activations overflow",
        what);
  }
  const bool indexer = !next_settings().update.moves_model;
  throw Diverged(fmt::format(
      "{} is not finite at step {}: most likely the learning rate is too high, so lower {} from "
      "{:g}{}",
      what, counters_.step + 1, indexer ? "indexer.learning_rate" : "optimizer.learning_rate",
      indexer ? recipe_.training.indexer_learning_rate : recipe_.optimizer.learning_rate,
      recipe_.optimizer.clip > 0 ? "" : ", or set optimizer.clip"));
}

StateBlocks Trainer::state() {
  StateBlocks blocks = training_ranks_.state();
  blocks.push_back(local_block(std::as_writable_bytes(std::span(&counters_, 1))));
  for (std::vector<Size>& load : expert_load_) {
    if (!load.empty()) blocks.push_back(local_block(std::as_writable_bytes(std::span(load))));
  }
  return blocks;
}

}  // namespace kogia
