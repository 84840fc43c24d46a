#pragma once

// What a run learns from its data. Each method turns a step's data into excerpts and their weights
// in the loss, and the one Trainer does the rest.

#include <memory>

#include "train/request.h"
#include "train/run/model_files.h"
#include "train/trainer.h"

namespace kogia {

class TrainingMethod {
 public:
  TrainingMethod() = default;
  TrainingMethod(const TrainingMethod&) = delete;
  TrainingMethod& operator=(const TrainingMethod&) = delete;
  virtual ~TrainingMethod() = default;

  // Of the training data and of the validation data.
  [[nodiscard]] virtual std::pair<std::uint64_t, std::uint64_t> fingerprints() const = 0;
  [[nodiscard]] virtual StepSize largest_step() const = 0;
  [[nodiscard]] virtual double steps_in_epoch() const = 0;
  [[nodiscard]] virtual Size validation_interval(Size steps) const = 0;

  // Some of the next step's tokens, to see that the weights give a finite loss.
  [[nodiscard]] virtual std::vector<Excerpt> next_excerpts() const = 0;
  // Makes the next step's updates. Its result follows from the weights, the seed and its number.
  virtual void take_step(TrainingStep& done) = 0;
  // None if there is no validation data.
  enum class Moment : std::uint8_t { first, between, last };
  virtual std::optional<Validation> validate(Moment moment) = 0;
};

// All must outlast the method.
struct MethodContext {
  const Request& request;
  const ModelFiles& files;
  const RunFolder& folder;
  const TrainCallbacks& callbacks;
  Trainer& trainer;
};

// These read and check the data.
std::unique_ptr<TrainingMethod> make_pretraining(const MethodContext& context);
std::unique_ptr<TrainingMethod> make_sft(const MethodContext& context);
std::unique_ptr<TrainingMethod> make_dpo(const MethodContext& context);
std::unique_ptr<TrainingMethod> make_grpo(const MethodContext& context);
std::unique_ptr<TrainingMethod> make_distillation(const MethodContext& context);

}  // namespace kogia
