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

RankShare rank_share(const Ranks* ranks, const ModelConfig& config, bool shares_experts) {
  if (ranks == nullptr) return {};
  if (!shares_experts) return {.processes = std::ssize(ranks->neighbours())};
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
      parameters_(finetune_.uses_lora()
                      ? std::make_unique<LoraParameters>(config_, record.seed,
                                                         frozen_.start_weights(), finetune_.lora,
                                                         record.adapter)
                      : std::make_unique<Parameters>(config_, record.seed, start,
                                                     rank_share(ranks, config_, !record.uses_gpu))),
      model_(config_, *parameters_, Precision::exact, true),
      owners_(ranks, cpu_, config_, parameters_->list(), settings.kind, !record.uses_gpu),
      gpu_(open_gpu(record, settings.kind, progress)),
      optimizer_(backend(), trainables(), settings) {
  parameters_->check_all_used();
  if (finetune_.has_precision()) cpu_.arithmetic = limit_of(finetune_.precision);
  const std::span<const Parameter> list = parameters_->list();
  for (Size i = 0; i < std::ssize(list); ++i) {
    blocks_.push_back({reinterpret_cast<std::byte*>(list[i].value.data),
                       list[i].count() * Size{sizeof(float)},
                       owners_.is_copied(list[i]) ? HeldBlock::every_rank : owners_.owner(i)});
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

std::unique_ptr<TrainingGpu> Replica::open_gpu(const RunRecord& record, OptimizerKind method,
                                               const ProgressCallback& progress) {
  if (!record.uses_gpu) return nullptr;
  Size moments = 0;
  for (const Trainable& weight : trainables())
    moments += weight.owned ? moment_bytes(weight, method) : 0;
  const Precision precision = finetune_.has_precision() ? finetune_.precision
                              : record.is_exact         ? Precision::exact
                                                        : Precision::fast;
  std::vector<const Transformer*> models = {&model_};
  if (finetune_.needs_reference()) models.push_back(frozen_.start());
  if (frozen_.teacher() != nullptr) models.push_back(frozen_.teacher());
  return std::make_unique<TrainingGpu>(ranks_, cpu_, record.gpu_memory, precision,
                                       parameters_->list(), moments, models, progress);
}

std::string_view Replica::numerics() const {
  if (!gpu_) return cpu_.kernels.numerics;
  return gpu_->backend().activation_format() == Format::bf16 ? "cuda-bf16" : "cuda-f32";
}

Replica::Ranges Replica::ranges_of(float* FloatView::*part,
                                   const std::function<bool(const Parameter&)>& wanted) const {
  Ranges ranges;
  for (const Parameter& parameter : parameters_->list()) {
    if (parameter.value.*part != nullptr && (!wanted || wanted(parameter)))
      ranges.push_back(std::as_writable_bytes(std::span(parameter.value.*part, parameter.count())));
  }
  return ranges;
}

Replica::Ranges Replica::ranges_of_blocks() const {
  Ranges ranges;
  for (const auto& [data, bytes, holder] : blocks_) {
    if (data != nullptr) ranges.emplace_back(data, bytes);
  }
  return ranges;
}

void Replica::fetch_blocks(bool with_state) {
  if (!gpu_ || (with_state ? host_has_state_ : host_has_weights_)) return;
  gpu_->backend().fetch(with_state ? ranges_of_blocks() : ranges_of(&FloatView::data));
  host_has_weights_ = true;
  host_has_state_ |= with_state;
}

Objective Replica::prepare(Objective objective) {
  if (!gpu_) return objective;
  if (std::exchange(host_is_newer_, false)) gpu_->backend().send(ranges_of_blocks());
  objective.shares_experts = false;
  objective.micro_tokens = fit_.micro_tokens;
  objective.fitting_layers = fit_.fitting_layers;
  return objective;
}

GpuFit Replica::fit(const Objective& objective, StepSize size, Size wanted_tokens) {
  if (ranks_ != nullptr)
    size.tokens = round_up(divide_up(size.tokens, ranks_->count()), size.longest);
  fit_ = gpu_->fit(config_, objective, size, wanted_tokens,
                   [&](std::span<const Excerpt> batch, const Objective& own) {
                     if (finetune_.needs_reference())
                       kogia::evaluate(backend(), *frozen_.start(), batch, own, nullptr, nullptr);
                     add_gradients(backend(), model_, batch, own, nullptr, {}, frozen_.teacher());
                     optimizer_.start({});
                   });
  if (ranks_ == nullptr) return fit_;
  for (RankMessage& other : ranks_->all_gather(RankMessage().put(fit_.micro_tokens)))
    fit_.micro_tokens = std::min(fit_.micro_tokens, other.take<Size>());
  return fit_;
}

void Replica::sum_gradients() {
  if (gpu_) gpu_->backend().fetch(ranges_of(&FloatView::grad));
  owners_.sum_gradients();
  if (gpu_) gpu_->backend().send(ranges_of(&FloatView::grad));
}

void Replica::share_weights() {
  fetch_blocks(false);
  owners_.share_weights();
  if (gpu_) gpu_->backend().send(ranges_of(&FloatView::data));
}

// One GPU gets the optimizer's work before the host has waited for the losses.
StepOutcome Replica::step(std::span<const Excerpt> batch, const Objective& objective,
                          const OptimizerUpdate& update) {
  const auto finished = [&](Size layer) {
    if (ranks_ == nullptr && layer == before_all_layers) optimizer_.start(update);
    if (!gpu_) owners_.send_gradients(layer);
  };
  const Measurements own = add_gradients(backend(), model_, batch, prepare(objective), ranks_,
                                         finished, frozen_.teacher());
  host_has_weights_ = host_has_state_ = false;
  frozen_.check();
  StepOutcome outcome{summed(own), {}};
  if (ranks_ != nullptr) {
    sum_gradients();
    optimizer_.start(update, [&](std::span<double> squares) { sum_over_ranks(squares); });
  }
  outcome.norms = optimizer_.finish(update, outcome.measured);
  if (gpu_) {
    gpu_->backend().send(ranges_of(
        &FloatView::data, [](const Parameter& one) { return one.id.role == Role::router_bias; }));
  }
  if (ranks_ != nullptr) share_weights();
  return outcome;
}

Measurements Replica::evaluate(std::span<const Excerpt> batch, const Objective& objective,
                               bool of_reference) {
  Measurements own = kogia::evaluate(backend(), of_reference ? *frozen_.start() : model_, batch,
                                     prepare(objective), ranks_, frozen_.teacher());
  frozen_.check();
  return summed(std::move(own));
}

const Parameter* Replica::first_non_finite(bool gradients) {
  fetch_blocks(false);
  if (gpu_ && gradients) gpu_->backend().fetch(ranges_of(&FloatView::grad));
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
