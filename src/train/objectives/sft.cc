// Supervised fine-tuning: the mean cross-entropy of the replies' tokens.

#include <numbers>

#include "train/objectives/finetuning.h"

namespace kogia {
namespace {

WeightedBatch replies_of(std::span<const Example> rows) {
  WeightedBatch batch;
  for (const Example& row : rows) {
    for (const Sample& sample : row.samples) batch.add(sample);
  }
  return batch;
}

class Sft final : public Finetuning {
 public:
  explicit Sft(const MethodContext& context)
      : Finetuning(context, {ExampleRequest::Kind::replies}) {}

  void take_step(TrainingStep& done) override {
    WeightedBatch batch = replies_of(next_rows());
    batch.average();
    trainer_.update(batch.excerpts(), done);
  }

 private:
  Validation measure(std::span<const Example> rows) override {
    const Tokenizer& tokenizer = context_.files.tokenizer;
    WeightedBatch batch = replies_of(rows);
    double bytes = 0;
    for (const Excerpt& excerpt : batch.excerpts()) {
      for (Size i = 0; i < excerpt.inputs; ++i) {
        const TokenId id = excerpt.tokens[i + 1];
        if (!tokenizer.is_special(id))
          bytes += excerpt.weights[i] * static_cast<double>(tokenizer.bytes(id).size());
      }
    }
    Validation result;
    result.tokens = batch.average();
    result.loss = measure_slowly(batch).loss;
    result.perplexity = std::exp(result.loss);
    result.bits_per_byte =
        result.loss * static_cast<double>(result.tokens) / std::numbers::ln2 / bytes;
    return result;
  }
};

}  // namespace

std::unique_ptr<TrainingMethod> make_sft(const MethodContext& context) {
  return std::make_unique<Sft>(context);
}

}  // namespace kogia
