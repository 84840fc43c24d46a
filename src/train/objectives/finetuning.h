#pragma once

#include "train/objectives/rollouts.h"
#include "train/objectives/training_method.h"
#include "train/objectives/weighted_batch.h"

namespace kogia {

// What the methods that learn from rows have in common.
class Finetuning : public TrainingMethod {
 public:
  Finetuning(const MethodContext& context, ExampleRequest request);

  [[nodiscard]] std::pair<std::uint64_t, std::uint64_t> fingerprints() const final {
    return {examples_.training_fingerprint(), examples_.validation_fingerprint()};
  }
  [[nodiscard]] StepSize largest_step() const final;
  [[nodiscard]] double steps_in_epoch() const final;
  [[nodiscard]] Size validation_interval(Size steps) const final;
  [[nodiscard]] std::vector<Excerpt> next_excerpts() const final;
  std::optional<Validation> validate(Moment moment) final;

 protected:
  // The figures for some validation rows, of which there is at least one.
  virtual Validation measure(std::span<const Example> rows) = 0;

  [[nodiscard]] std::vector<Example> next_rows() const;
  // For the rows' prompts: the recipe's answers at its temperature, which differ from step to step.
  std::vector<Rollout> explore(std::span<const Example> rows);
  // One answer for each, drawn with the same seeds in every step.
  std::vector<Rollout> answer(std::span<const Example> rows, double temperature);
  [[nodiscard]] SampleAnswer shown(const Rollout& rollout) const;
  // With the progress of a validation.
  Measurements measure_slowly(WeightedBatch& batch, Trainer::Measured what = {});

  static constexpr std::size_t shown_answers = 3;

  MethodContext context_;
  Trainer& trainer_;
  const FinetuneRecipe& recipe_;

 private:
  std::vector<Rollout> sample(std::span<const Example> rows, const Rollouts::Request& request,
                              const ProgressCallback& progress);

  Examples examples_;
  std::optional<Rollouts> rollouts_;  // none if other ranks hold some of the experts
};

}  // namespace kogia
