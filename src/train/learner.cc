#include "train/learner.h"

#include <chrono>
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "ops/loss.h"
#include "train/validation.h"

namespace kogia {
namespace {

std::vector<Trainable> trainables(const Parameters& parameters) {
  std::vector<Trainable> result;
  for (const Parameter& parameter : parameters.list()) {
    result.push_back({parameter.id, parameter.value});
  }
  return result;
}

std::span<float> values_of(Tensor x) { return {x.data, static_cast<std::size_t>(x.rows * x.cols)}; }

bool is_finite(Tensor x) { return all_finite(x.data, x.rows * x.cols); }

}  // namespace

Learner::Learner(const Recipe& recipe, const ModelConfig& config, std::uint64_t seed,
                 Checkpoint* start, int threads)
    : recipe_(recipe),
      device_(default_kernels(), threads, Precision::exact),
      parameters_(config, seed, start),
      model_(config, parameters_, Precision::exact, true),
      optimizer_(device_, trainables(parameters_), optimizer_settings(recipe.optimizer)) {
  for (Size i = 0; i < std::ssize(config.layers) + std::ssize(config.drafters); ++i) {
    const bool dense = config.layer(i).feed_forward == FeedForwardKind::dense;
    expert_load_.emplace_back(dense ? 0 : config.router.experts);
  }
}

StepPlan Learner::next_plan() const {
  return plan_step(recipe_, has_indexer(model_.config()), tally_.step + 1);
}

TrainingStep Learner::step(std::span<const Excerpt> batch) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point started = Clock::now();
  const StepPlan plan = next_plan();
  const Measurements measured = add_gradients(device_, model_, batch, plan.objective);
  check_losses(measured);
  const GradientNorms norms = optimizer_.step(plan.update, measured);
  if (!norms.finite()) {
    const auto list = parameters_.list();
    const auto first = std::ranges::find_if(list, [](const Parameter& parameter) {
      return parameter.value.grad != nullptr && !is_finite(parameter.value.gradient());
    });
    diverged(first == list.end() ? "the gradient's norm" : "the gradient of " + first->name);
  }
  const double seconds = std::chrono::duration<double>(Clock::now() - started).count();

  const Size tokens = recipe_.training.batch * recipe_.training.sequence_length;
  TrainingStep done;
  done.step = ++tally_.step;
  done.tokens = tally_.tokens += tokens;
  done.seconds = tally_.seconds += seconds;
  done.tokens_per_second = static_cast<double>(tokens) / seconds;
  done.loss = measured.loss;
  done.learning_rate =
      plan.update.moves_model ? plan.update.learning_rate : plan.update.indexer_learning_rate;
  done.gradient_norm = norms.model;
  done.stage = plan.stage;
  if (!model_.config().drafters.empty()) done.drafter_loss = measured.drafter_loss;
  if (measured.balance_loss > 0) done.balance_loss = measured.balance_loss;
  if (plan.update.moves_indexer) done.indexer_loss = measured.indexer_loss;
  count_load(measured, done);
  return done;
}

void Learner::count_load(const Measurements& measured, TrainingStep& done) {
  for (Size layer = 0; layer < std::ssize(measured.expert_load); ++layer) {
    const std::vector<Size>& load = measured.expert_load[layer];
    std::vector<Size>& sums = expert_load_[layer];
    std::transform(load.begin(), load.end(), sums.begin(), sums.begin(), std::plus<>());
    const Size total = std::accumulate(load.begin(), load.end(), Size{0});
    if (total == 0 || model_.config().layer(layer).feed_forward != FeedForwardKind::experts)
      continue;
    const auto busiest = static_cast<double>(std::ranges::max(load) * std::ssize(load));
    done.busiest_expert =
        std::max(done.busiest_expert.value_or(0), busiest / static_cast<double>(total));
  }
}

std::vector<std::vector<Size>> Learner::take_expert_load() {
  if (std::ranges::all_of(expert_load_, [](const auto& load) { return load.empty(); })) return {};
  std::vector<std::vector<Size>> taken = expert_load_;
  for (std::vector<Size>& load : expert_load_) std::ranges::fill(load, 0);
  return taken;
}

void Learner::check_sound(std::span<const Excerpt> batch) {
  for (const Parameter& parameter : parameters_.list()) {
    if (!is_finite(parameter.value)) diverged("the weight " + parameter.name);
  }
  check_losses(evaluate(device_, model_, batch, next_plan().objective));
}

void Learner::check_losses(const Measurements& measured) const {
  if (!std::isfinite(measured.loss)) diverged("the loss");
  if (!std::isfinite(measured.drafter_loss)) diverged("the drafters' loss");
  if (!std::isfinite(measured.balance_loss)) diverged("the balance loss");
  if (!std::isfinite(measured.indexer_loss)) diverged("the indexer's loss");
}

void Learner::diverged(std::string_view what) const {
  if (tally_.step == 0) {
    fail(
        "{} is not finite at step 1, before any update: the first weights are at fault, or the "
        "model's settings make its activations overflow",
        what);
  }
  const bool indexer = !next_plan().update.moves_model;
  throw Diverged(fmt::format(
      "{} is not finite at step {}: most likely the learning rate is too high, so lower {} from "
      "{:g}{}",
      what, tally_.step + 1, indexer ? "indexer.learning_rate" : "optimizer.learning_rate",
      indexer ? recipe_.training.indexer_learning_rate : recipe_.optimizer.learning_rate,
      recipe_.optimizer.clip > 0 ? "" : ", or set optimizer.clip"));
}

StateBlocks Learner::weights() const {
  StateBlocks blocks;
  for (const Parameter& parameter : parameters_.list()) {
    blocks.push_back(std::as_writable_bytes(values_of(parameter.value)));
  }
  return blocks;
}

StateBlocks Learner::state() {
  StateBlocks blocks = weights();
  blocks.push_back(optimizer_.state());
  blocks.emplace_back(std::as_writable_bytes(std::span(&tally_, 1)));
  for (std::vector<Size>& load : expert_load_) {
    if (!load.empty()) blocks.push_back(std::as_writable_bytes(std::span(load)));
  }
  return blocks;
}

}  // namespace kogia
