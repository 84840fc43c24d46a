// Direct preference optimization: −ln σ(β · (Δ_chosen − Δ_rejected)), where Δ sums ln(π / π_ref)
// over an answer.

#include "train/objectives/finetuning.h"

namespace kogia {
namespace {

// For each sample of a batch: its row, and 1 if it is chosen or else −1.
struct Pairs {
  explicit Pairs(std::span<const Example> rows) : count(std::ssize(rows)) {
    for (Size i = 0; i < count; ++i) {
      for (const Sample& sample : rows[i].samples) batch.add(sample), sides.emplace_back(i, 1);
      for (const Sample& sample : rows[i].rejected) batch.add(sample), sides.emplace_back(i, -1);
    }
  }

  Size count;
  WeightedBatch batch;
  std::vector<std::pair<Size, double>> sides;
};

struct Preference {
  double loss = 0;
  double accuracy = 0;
};

// Turns the batch's weights into the loss's slopes in its tokens' cross-entropies.
Preference weigh_pairs(Pairs& pairs, const Measurements& policy, const Measurements& reference,
                       double beta) {
  std::vector<double> margins(pairs.count);
  for (Size s = 0; const auto& [row, sign] : pairs.sides) {
    const std::span<const float> own = pairs.batch.part(policy.losses, s);
    const std::span<const float> fixed = pairs.batch.part(reference.losses, s++);
    for (std::size_t t = 0; t < own.size(); ++t) margins[row] += beta * sign * (fixed[t] - own[t]);
  }
  const double share = 1 / static_cast<double>(pairs.count);
  for (Size s = 0; const auto& [row, sign] : pairs.sides) {
    for (float& weight : pairs.batch.weights(s++))
      weight *= static_cast<float>(share * beta * sign / (1 + std::exp(margins[row])));
  }
  Preference mean;
  for (const double margin : margins) {
    mean.loss += share * (std::max(-margin, 0.0) + std::log1p(std::exp(-std::abs(margin))));
    mean.accuracy += share * (margin > 0 ? 1 : margin == 0 ? 0.5 : 0);
  }
  return mean;
}

class Dpo final : public Finetuning {
 public:
  explicit Dpo(const MethodContext& context) : Finetuning(context, {ExampleRequest::Kind::pairs}) {}

  // A pair's weights depend on both of its answers, which may be in different passes or on
  // different ranks, so they are measured first.
  void take_step(TrainingStep& done) override {
    Pairs pairs(next_rows());
    const std::span<const Excerpt> excerpts = pairs.batch.excerpts();
    const Measurements reference = trainer_.measure(excerpts, {.of_reference = true});
    const Preference mean =
        weigh_pairs(pairs, trainer_.measure(excerpts), reference, recipe_.dpo_beta);
    trainer_.update(excerpts, done);
    done.loss = mean.loss;
    done.accuracy = mean.accuracy;
  }

 private:
  Validation measure(std::span<const Example> rows) override {
    Pairs pairs(rows);
    if (!reference_) reference_ = measure_slowly(pairs.batch, {.of_reference = true});
    const Measurements policy = measure_slowly(pairs.batch);
    Validation result;
    result.tokens = pairs.batch.average();
    const Preference mean = weigh_pairs(pairs, policy, *reference_, recipe_.dpo_beta);
    result.loss = mean.loss;
    result.accuracy = mean.accuracy;
    return result;
  }

  std::optional<Measurements> reference_;  // of the validation rows
};

}  // namespace

std::unique_ptr<TrainingMethod> make_dpo(const MethodContext& context) {
  return std::make_unique<Dpo>(context);
}

}  // namespace kogia
