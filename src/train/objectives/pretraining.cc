// The next token's cross-entropy, on windows of a stream of documents.

#include <algorithm>

#include "train/objectives/training_method.h"
#include "train/validation.h"

namespace kogia {
namespace {

// The most tokens that are scored. They depend on no setting, so any two runs can be compared.
constexpr Size sample_tokens = 8 << 10;
constexpr Size final_tokens = 72 << 10;

class Pretraining final : public TrainingMethod {
 public:
  // Fails if the data is shorter than one batch.
  explicit Pretraining(const MethodContext& context)
      : context_(context),
        recipe_(context.request.recipe.training),
        shape_{recipe_.sequence_length, recipe_.batch,
               1 + std::ssize(context.trainer.model().config().drafters)} {
    const DataSplit& text = context.request.text;
    const auto read = [&](const Documents& documents) {
      return Corpus(documents, context.files.tokenizer, nearest_existing(context.folder.path()),
                    context.callbacks.progress);
    };
    if (text.validation)
      validation_ = read(*text.validation);  // it is the quicker to find fault with
    training_ = read(text.training);
    if (context.request.record.format == 1 && !validation_ &&
        std::ssize(training_.tokens()) >= least_to_split(recipe_)) {
      const Corpus::Split parts = training_.hold_out(0.02, 1 << 18);
      training_ = parts.training;
      validation_ = parts.validation;
    }
    static_cast<void>(training_.batch(0, 0, shape_));
    if (!validation_) return;
    sample_ = validation_->validation(recipe_.sequence_length, 1, sample_tokens);
    full_ = validation_->validation(recipe_.sequence_length, 1, final_tokens);
  }

  [[nodiscard]] std::pair<std::uint64_t, std::uint64_t> fingerprints() const override {
    return {training_.fingerprint(), validation_ ? validation_->fingerprint() : 0};
  }
  [[nodiscard]] StepSize largest_step() const override {
    return {recipe_.sequence_length, recipe_.batch * recipe_.sequence_length};
  }
  [[nodiscard]] double steps_in_epoch() const override {
    const Size windows = std::ssize(training_.tokens()) / recipe_.sequence_length;
    return static_cast<double>(windows) / static_cast<double>(recipe_.batch);
  }
  [[nodiscard]] Size validation_interval(Size steps) const override {
    return std::max<Size>(divide_up(steps, 10), 10);
  }

  [[nodiscard]] std::vector<Excerpt> next_excerpts() const override { return batch_in(0); }
  void take_step(TrainingStep& done) override {
    for (const Excerpt& later : batch_in(1))
      read_ahead(std::as_bytes(later.tokens).data(), static_cast<Size>(later.tokens.size_bytes()));
    context_.trainer.update(next_excerpts(), done);
  }

  std::optional<Validation> validate(Moment moment) override {
    if (!validation_) return std::nullopt;
    return validate_on_text(context_.trainer, moment == Moment::last ? full_ : sample_,
                            context_.callbacks.progress);
  }

 private:
  [[nodiscard]] std::vector<Excerpt> batch_in(Size steps) const {
    return training_.batch(context_.request.record.seed, context_.trainer.counters().step + steps,
                           shape_);
  }

  MethodContext context_;
  const TrainingRecipe& recipe_;
  BatchShape shape_;
  Corpus training_;
  std::optional<Corpus> validation_;  // none if the data is too short to spare any
  ValidationSet sample_, full_;
};

}  // namespace

std::unique_ptr<TrainingMethod> make_pretraining(const MethodContext& context) {
  return std::make_unique<Pretraining>(context);
}

}  // namespace kogia
