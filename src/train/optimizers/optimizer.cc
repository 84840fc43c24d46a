#include "train/optimizers/optimizer.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "train/recipe/parameters.h"

namespace kogia {
namespace {

constexpr Size header_bytes = 64;  // the steps that each part has taken
constexpr float engram_rate = 5;   // times the others', as each row is seldom read

bool is_matrix(const Trainable& weight) {
  using enum Role;
  const Role role = weight.id.role;
  return weight.values.rows > 1 && role != compressor_position &&
         role != indexer_compressor_position && role != engram_query_weight &&
         role != engram_key_weight;
}

// Each of its rows belongs to a token or an n-gram.
bool is_table(Role role) {
  using enum Role;
  return role == embedding || role == head || role == engram_table || role == markov_embedding ||
         role == markov_head;
}

void steer(FloatView bias, std::span<const Size> load, float rate) {
  const Size total = std::accumulate(load.begin(), load.end(), Size{0});
  for (Size expert = 0; expert < std::ssize(load); ++expert) {
    const Size shortfall = total - load[expert] * std::ssize(load);
    if (shortfall != 0) bias.data[expert] += shortfall > 0 ? rate : -rate;
  }
}

}  // namespace

OptimizerKind method_for(const Trainable& weight, OptimizerKind wanted) {
  const bool hidden = is_matrix(weight) && !is_table(weight.id.role);
  return wanted == OptimizerKind::muon && !hidden ? OptimizerKind::adamw : wanted;
}

Size moment_bytes(const Trainable& weight, OptimizerKind wanted) {
  const UpdatedWeight shape{weight.values, nullptr, method_for(weight, wanted)};
  return round_up(shape.moment_count() * Size{sizeof(float)}, 64);
}

bool GradientNorms::finite() const { return std::isfinite(model) && std::isfinite(indexer); }

Optimizer::Optimizer(Backend& backend, std::span<const Trainable> weights,
                     const OptimizerRecipe& settings)
    : backend_(backend), settings_(settings), moments_(weights.size()) {
  std::vector<UpdatedWeight> updated;
  std::vector<Moments*> owned;
  Size state_bytes = header_bytes;
  for (Size i = 0; i < std::ssize(weights); ++i) {
    const Trainable& weight = weights[i];
    if (weight.id.role == Role::router_bias) {
      router_biases_.push_back(weight);
      continue;
    }
    const bool is_engram = weight.id.role == Role::engram_table;
    const UpdatedWeight own{
        weight.values,
        nullptr,
        method_for(weight, settings.kind),
        is_of_indexer(weight.id.role) ? indexer_part : model_part,
        !is_engram && (is_matrix(weight) || settings.kind == OptimizerKind::muon),
        is_engram ? engram_rate : 1};
    moments_[i].bytes = moment_bytes(weight, settings.kind);
    if (!weight.owned) continue;
    state_bytes += moments_[i].bytes;
    updated.push_back(own);
    owned.push_back(&moments_[i]);
  }
  state_ = Memory(state_bytes);
  std::byte* next = state_.data() + header_bytes;
  for (std::size_t i = 0; i < owned.size(); ++i) {
    owned[i]->data = std::exchange(next, next + owned[i]->bytes);
    updated[i].moments = reinterpret_cast<float*>(owned[i]->data);
  }
  updater_ = backend.backward().make_updater(std::move(updated));
}

std::span<std::byte> Optimizer::step_counts() const { return {state_.data(), header_bytes}; }

Size& Optimizer::steps_taken(ModelPart part) const {
  return reinterpret_cast<Size*>(state_.data())[part];
}

UpdateFactors Optimizer::factors(ModelPart part, double rate) const {
  const auto step = static_cast<double>(steps_taken(part) + 1);
  UpdateFactors k;
  k.rate = rate;
  k.keep = 1 - rate * settings_.weight_decay;
  k.momentum = settings_.momentum;
  k.beta1 = settings_.beta1;
  k.beta2 = settings_.beta2;
  k.rest1 = 1 - settings_.beta1;
  k.rest2 = 1 - settings_.beta2;
  k.epsilon = settings_.epsilon;
  k.unbiased_rate = rate / (1 - std::pow(settings_.beta1, step));
  k.unbiased_deviation = 1 / std::sqrt(1 - std::pow(settings_.beta2, step));
  return k;
}

void Optimizer::start(const OptimizerUpdate& update, const SumOverRanks& sum_over_ranks) {
  squares_ = updater_->measure_gradients();
  if (sum_over_ranks) {
    backend_.wait();
    sum_over_ranks(squares_);
  }
  updater_->update({{update.moves_model, update.moves_indexer},
                    {factors(model_part, update.learning_rate),
                     factors(indexer_part, update.indexer_learning_rate)},
                    settings_.clip});
}

GradientNorms Optimizer::finish(const OptimizerUpdate& update, const Measurements& measured) {
  backend_.wait();
  const GradientNorms norms{std::sqrt(squares_[model_part]), std::sqrt(squares_[indexer_part])};
  if (!norms.finite()) return norms;
  steps_taken(model_part) += update.moves_model ? 1 : 0;
  steps_taken(indexer_part) += update.moves_indexer ? 1 : 0;
  for (const auto& [id, bias, owned] : router_biases_) {
    if (update.moves_model && id.layer < std::ssize(measured.expert_load)) {
      steer(bias, measured.expert_load[id.layer], static_cast<float>(update.bias_rate));
    }
  }
  return norms;
}

}  // namespace kogia
