#include "train/objectives/finetuning.h"

#include "base/fail.h"
#include "train/data/shuffle.h"

namespace kogia {
namespace {

Examples read_examples(const MethodContext& context, ExampleRequest wanted) {
  const Recipe& recipe = context.request.recipe;
  const bool is_prompt = wanted.kind == ExampleRequest::Kind::prompts;
  Size context_tokens = context.trainer.model().config().context;
  if (const Transformer* const teacher = context.trainer.replica().frozen().teacher())
    context_tokens = std::min(context_tokens, teacher->config().context);
  wanted.longest = std::min(recipe.training.sequence_length, context_tokens - (is_prompt ? 1 : 0));
  return {split_request(context.request, context.folder, context.callbacks), wanted,
          RowTokenizer(context.files.tokenizer, context.files.chat, recipe.finetune.chat),
          nearest_existing(context.folder.path())};
}

// The tokens before a sample's first reply.
std::span<const TokenId> prompt_of(const Sample& sample) {
  return sample.ids.first(std::ranges::find(sample.is_reply, 1) - sample.is_reply.begin());
}

}  // namespace

Finetuning::Finetuning(const MethodContext& context, ExampleRequest request)
    : context_(context),
      trainer_(context.trainer),
      recipe_(context.request.recipe.finetune),
      examples_(read_examples(context, std::move(request))) {
  if (trainer_.replica().holds_all_experts()) {
    std::vector<TokenId> end_ids = context.files.end_ids;
    end_ids.insert(end_ids.end(), examples_.end_ids().begin(), examples_.end_ids().end());
    rollouts_.emplace(trainer_.training_ranks().own(), std::move(end_ids),
                      recipe_.samples() ? largest_step().longest : 0);
  } else if (recipe_.samples()) {
    fail("rank 0 samples the answers, so it needs all the experts: give --lora, or use one rank");
  }
}

StepSize Finetuning::largest_step() const {
  const Size batch = context_.request.recipe.training.batch;
  if (!recipe_.samples())
    return {examples_.longest_sample(), batch * examples_.longest_row(), true};
  const Size longest = std::min(examples_.longest_sample() + recipe_.rollout.max_tokens,
                                trainer_.model().config().context);
  return {longest, batch * recipe_.rollout.answers * longest, true};
}

double Finetuning::steps_in_epoch() const {
  return static_cast<double>(examples_.size()) /
         static_cast<double>(context_.request.recipe.training.batch);
}

// So that it takes little of the time.
Size Finetuning::validation_interval(Size steps) const {
  const Size samples =
      context_.request.recipe.training.batch * (recipe_.samples() ? recipe_.rollout.answers : 1);
  return std::max(
      {divide_up(steps, 10), Size{10}, 3 * std::ssize(examples_.validation()) / samples});
}

std::vector<Example> Finetuning::next_rows() const {
  const auto batch_in = [&](Size steps) {
    return examples_.batch(context_.request.record.seed, trainer_.counters().step + steps,
                           context_.request.recipe.training.batch);
  };
  for (const Example& later : batch_in(1)) {
    for (const Sample& sample : later.samples)
      read_ahead(std::as_bytes(sample.ids).data(), static_cast<Size>(sample.ids.size_bytes()));
  }
  return batch_in(0);
}

std::vector<Excerpt> Finetuning::next_excerpts() const {
  const std::span<const TokenId> ids = next_rows()[0].samples[0].ids;
  return {{ids, std::min<Size>(std::ssize(ids), 32)}};
}

std::vector<Rollout> Finetuning::sample(std::span<const Example> rows,
                                        const Rollouts::Request& request,
                                        const ProgressCallback& progress) {
  std::vector<std::span<const TokenId>> prompts;
  for (const Example& row : rows) prompts.push_back(prompt_of(row.samples[0]));
  return rollouts_.value().sample(prompts, request, progress);
}

std::vector<Rollout> Finetuning::explore(std::span<const Example> rows) {
  const auto& [answers, max_tokens, temperature] = recipe_.rollout;
  const std::uint64_t seed = hash_step(context_.request.record.seed, trainer_.counters().step);
  return sample(rows, {answers, max_tokens, temperature, seed}, ignore_progress);
}

std::vector<Rollout> Finetuning::answer(std::span<const Example> rows, double temperature) {
  constexpr Size enough_to_show = 64;
  const Size max_tokens = recipe_.samples() ? recipe_.rollout.max_tokens : enough_to_show;
  return sample(rows, {1, max_tokens, temperature, 0}, context_.callbacks.progress);
}

SampleAnswer Finetuning::shown(const Rollout& rollout) const {
  constexpr std::size_t most_tokens = 200;
  const Tokenizer& tokenizer = context_.files.tokenizer;
  const std::span<const TokenId> prompt = rollout.prompt();
  const bool is_cut = prompt.size() > most_tokens;
  return {(is_cut ? "… " : "") + tokenizer.decode(is_cut ? prompt.last(most_tokens) : prompt),
          reply_text(rollout.reply, tokenizer),
          {}};
}

Measurements Finetuning::measure_slowly(WeightedBatch& batch, Trainer::Measured what) {
  Measurements all;
  trainer_.in_parts(batch.excerpts(), context_.callbacks.progress,
                    [&](std::span<const Excerpt> some) {
                      const Measurements own = trainer_.measure(some, what);
                      all.loss += own.loss;
                      all.losses.insert(all.losses.end(), own.losses.begin(), own.losses.end());
                    });
  return all;
}

std::optional<Validation> Finetuning::validate(Moment moment) {
  const std::vector<Example> rows = examples_.validation();
  if (rows.empty()) return std::nullopt;
  Validation result = measure(rows);
  if (rollouts_ && result.answers.empty() && moment != Moment::between) {
    for (const Rollout& rollout :
         answer(std::span(rows).first(std::min(rows.size(), shown_answers)), 0))
      result.answers.push_back(shown(rollout));
  }
  return result;
}

}  // namespace kogia
