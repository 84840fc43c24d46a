// On-policy distillation, as in V4: the mean KL(student ‖ teacher) over the whole vocabulary, at
// each token of the student's own answers.

#include "base/fail.h"
#include "train/objectives/finetuning.h"

namespace kogia {
namespace {

WeightedBatch batch_of(std::span<const Rollout> rollouts) {
  WeightedBatch batch;
  for (const Rollout& rollout : rollouts) batch.add(rollout.sample());
  return batch;
}

// Either vocabulary may be padded with ids that stand for nothing.
void check_teacher(const MethodContext& context) {
  const std::filesystem::path& path = context.request.record.teacher;
  const Size own = context.trainer.model().config().vocabulary;
  const Size its = context.trainer.replica().frozen().teacher()->config().vocabulary;
  if (own != its)
    fail("the teacher has a vocabulary of {} tokens and the model one of {}: they must be the same",
         its, own);
  if (!has_tokenizer(path)) return;
  const Tokenizer tokenizer(path);
  for (TokenId id = 0; id < own; ++id) {
    const std::string_view a = tokenizer.bytes(id);
    const std::string_view b = context.files.tokenizer.bytes(id);
    if (a != b && !a.empty() && !b.empty())
      fail("token {} is another in the teacher than in the model: they need the same tokenizer",
           id);
  }
}

class Distillation final : public Finetuning {
 public:
  explicit Distillation(const MethodContext& context)
      : Finetuning(context, {ExampleRequest::Kind::prompts}) {}

  void take_step(TrainingStep& done) override {
    const std::vector<Rollout> rollouts = explore(next_rows());
    WeightedBatch batch = batch_of(rollouts);
    done.answer_tokens = static_cast<double>(batch.average()) / static_cast<double>(batch.size());
    trainer_.update(batch.excerpts(), done);
  }

 private:
  Validation measure(std::span<const Example> rows) override {
    const std::vector<Rollout> rollouts = answer(rows, recipe_.rollout.temperature);
    WeightedBatch batch = batch_of(rollouts);
    Validation result;
    result.tokens = batch.average();
    result.loss = measure_slowly(batch).loss;
    return result;
  }
};

}  // namespace

std::unique_ptr<TrainingMethod> make_distillation(const MethodContext& context) {
  check_teacher(context);
  return std::make_unique<Distillation>(context);
}

}  // namespace kogia
