#include "train/replica.h"

#include <cmath>

#include "base/fail.h"
#include "comm/ranks.h"
#include "ops/parallel/expert_parallel_group.h"
#include "tensor/numbers.h"
#include "train/recipe/draft.h"
#include "train/recipe/lora_parameters.h"

namespace kogia {
namespace {

RankShare rank_share(const Ranks* ranks, const ModelConfig& config) {
  if (ranks == nullptr) return {};
  if (ranks->count() > 1 && config.dspark.block > 0 &&
      config.dspark.router.experts != config.router.experts) {
    fail(
        "DSpark's stages have another number of experts than the layers, so ranks cannot share "
        "them: train on one rank, or set model.drafters to 0");
  }
  return {experts_of(ranks->rank(), ranks->count(), config.router.experts),
          std::ssize(ranks->neighbours())};
}

// Each sum that a rank has only its own tokens' part of.
template <class Visit>
void visit_sums(Measurements& measured, const Visit& visit) {
  IndexerRecall& recall = measured.recall;
  for (double* sum :
       {&measured.loss, &measured.drafter_loss, &measured.balance_loss, &measured.indexer_loss,
        &recall.all, &recall.best, &recall.indexer, &recall.recent}) {
    visit(*sum);
  }
  for (std::vector<Size>& load : measured.expert_load) std::ranges::for_each(load, visit);
  std::ranges::for_each(measured.losses, visit);
  std::ranges::for_each(measured.routes, visit);
  std::ranges::for_each(measured.residual_squares, visit);
  std::ranges::for_each(measured.gradient_squares, visit);
}

}  // namespace

std::string_view non_finite_loss(const Measurements& measured) {
  if (!std::isfinite(measured.loss)) return "the loss";
  if (!std::isfinite(measured.drafter_loss)) return "the drafters' loss";
  if (!std::isfinite(measured.balance_loss)) return "the balance loss";
  if (!std::isfinite(measured.indexer_loss)) return "the indexer's loss";
  return {};
}

Replica::Replica(Ranks* ranks, const RunRecord& record, const OptimizerRecipe& settings,
                 Checkpoint* start, int threads, const ProgressCallback& progress)
    : ranks_(ranks),
      finetune_(draft_stored_recipe(record.recipe, {}).recipe.finetune),
      cpu_(default_kernels(), threads, Precision::exact),
      frozen_(record, finetune_, threads, progress),
      config_(finetune_.uses_lora() ? frozen_.start()->config() : model_config(record)),
      parameters_(finetune_.uses_lora() ? std::make_unique<LoraParameters>(
                                              config_, record.seed, frozen_.start_weights(),
                                              finetune_.lora, record.adapter)
                                        : std::make_unique<Parameters>(config_, record.seed, start,
                                                                       rank_share(ranks, config_))),
      model_(config_, *parameters_, Precision::exact, true),
      owners_(ranks, cpu_, config_, parameters_->list(), settings.kind),
      optimizer_(cpu_, trainables(), settings) {
  parameters_->check_all_used();
  if (finetune_.has_precision()) cpu_.arithmetic = limit_of(finetune_.precision);
  const std::span<const Parameter> list = parameters_->list();
  for (Size i = 0; i < std::ssize(list); ++i) {
    blocks_.push_back({reinterpret_cast<std::byte*>(list[i].value.data),
                       list[i].count() * Size{sizeof(float)},
                       list[i].id.expert >= 0 ? owners_.owner(i) : HeldBlock::every_rank});
  }
  const auto add_copied = [&](std::span<std::byte> bytes) {
    blocks_.push_back({bytes.data(), std::ssize(bytes), HeldBlock::every_rank});
  };
  add_copied(optimizer_.step_counts());
  for (Size i = 0; const auto& [data, bytes] : optimizer_.moments()) {
    const int owner = owners_.owner(i++);
    if (bytes > 0) blocks_.push_back({data, bytes, owner});
  }
  for (const Parameters::Table& table : parameters_->tables()) add_copied(table.bytes());
}

bool Replica::holds_all_experts() const {
  return std::ranges::none_of(parameters_->list(), &FloatView::empty, &Parameter::value);
}

std::vector<Trainable> Replica::trainables() const {
  const int rank = ranks_ != nullptr ? ranks_->rank() : 0;
  std::vector<Trainable> result;
  for (const Parameter& parameter : parameters_->list()) {
    result.push_back({parameter.id, parameter.value, owners_.owner(std::ssize(result)) == rank});
  }
  return result;
}

StepOutcome Replica::step(std::span<const Excerpt> batch, const Objective& objective,
                          const OptimizerUpdate& update) {
  const Measurements own = add_gradients(
      cpu_, model_, batch, objective, ranks_, [&](Size layer) { owners_.send_gradients(layer); },
      frozen_.teacher());
  frozen_.check();
  owners_.sum_gradients();
  StepOutcome outcome{summed(own), {}};
  if (!non_finite_loss(outcome.measured).empty()) return outcome;
  outcome.norms = optimizer_.step(update, outcome.measured,
                                  [&](std::span<double> squares) { sum_over_ranks(squares); });
  owners_.share_weights();
  return outcome;
}

Measurements Replica::evaluate(std::span<const Excerpt> batch, const Objective& objective,
                               bool of_reference) {
  Measurements own = kogia::evaluate(cpu_, of_reference ? *frozen_.start() : model_, batch,
                                     objective, ranks_, frozen_.teacher());
  frozen_.check();
  return summed(std::move(own));
}

const Parameter* Replica::first_non_finite(bool gradients) {
  const std::span<const Parameter> list = parameters_->list();
  std::vector<double> faults;
  faults.reserve(list.size());
  for (const Parameter& parameter : list) {
    const float* const values = gradients ? parameter.value.grad : parameter.value.data;
    faults.push_back(values == nullptr || all_finite(values, parameter.count()) ? 0 : 1);
  }
  sum_over_ranks(faults);
  const auto first = std::ranges::find_if(faults, [](double ranks) { return ranks > 0; });
  return first == faults.end() ? nullptr : &list[first - faults.begin()];
}

void Replica::sum_over_ranks(std::span<double> values) const {
  if (ranks_ == nullptr) return;
  std::vector<RankMessage> all = ranks_->all_gather(RankMessage().put_all(values));
  std::ranges::fill(values, 0);
  for (RankMessage& terms : all) {
    for (double& value : values) value += terms.take<double>();
  }
}

Measurements Replica::summed(Measurements own) const {
  if (ranks_ == nullptr) return own;
  std::vector<double> sums;
  visit_sums(own, [&](auto sum) { sums.push_back(static_cast<double>(sum)); });
  sum_over_ranks(sums);
  auto next = sums.begin();
  visit_sums(own, [&]<class T>(T& sum) { sum = static_cast<T>(*next++); });
  return own;
}

}  // namespace kogia
