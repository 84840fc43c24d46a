// A step samples a group of answers for each prompt, and learns from them in one or more updates.
// The sampler has the trainer's weights, so π_old is the trainer's own measure.

#include "train/objectives/finetuning.h"
#include "train/objectives/grpo_loss.h"
#include "train/objectives/rewards.h"

namespace kogia {
namespace {

double mean_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

// One update's share of a step's answers.
struct GrpoUpdate {
  WeightedBatch batch;
  std::vector<double> advantages;
  Size answers = 0;  // with those that are left out
  Measurements old;  // only after the first update
};

class Grpo final : public Finetuning {
 public:
  Grpo(const MethodContext& context, const Rewards& rewards)
      : Finetuning(context,
                   {ExampleRequest::Kind::prompts, 0, [&](const Row& row) { rewards.check(row); },
                    std::ranges::count(context.request.record.rewards, "format") > 0}),
        rewards_(rewards) {}

  void take_step(TrainingStep& done) override {
    const std::vector<Example> rows = next_rows();
    const std::vector<Rollout> rollouts = explore(rows);
    const std::vector<double> rewards = rewards_.of(rows, rollouts, context_.files.tokenizer);
    std::vector<GrpoUpdate> updates = share_out(rollouts, rewards);
    for (GrpoUpdate& later : std::span(updates).subspan(1)) remember_policy(later);
    const auto is_flat = [](const GrpoUpdate& update) { return update.batch.size() == 0; };
    if (trainer_.counters().step == 0 && std::ranges::all_of(updates, is_flat)) {
      context_.callbacks.notice(
          "all answers to each prompt got the same reward, so the first step learns nothing: if "
          "that goes on, give other prompts or rewards, or raise rollout.max_tokens");
    }
    GrpoTerms mean;
    for (GrpoUpdate& update : updates) {
      const GrpoTerms terms = weigh(update);
      trainer_.update(update.batch.excerpts(), done);
      mean.loss += terms.loss / static_cast<double>(updates.size());
      mean.kl += terms.kl / static_cast<double>(updates.size());
    }
    done.loss = mean.loss;
    if (recipe_.needs_reference()) done.kl = mean.kl;
    done.reward = mean_of(rewards);
    done.answer_tokens =
        static_cast<double>(answer_tokens(rollouts)) / static_cast<double>(rollouts.size());
  }

 private:
  static Size answer_tokens(std::span<const Rollout> rollouts) {
    Size tokens = 0;
    for (const Rollout& rollout : rollouts) tokens += std::ssize(rollout.reply.ids);
    return tokens;
  }

  // Without the KL term, an answer with no advantage has no gradient.
  [[nodiscard]] std::vector<GrpoUpdate> share_out(std::span<const Rollout> rollouts,
                                                  std::span<const double> rewards) const {
    const Size group = recipe_.rollout.answers;
    const Size prompts = std::ssize(rollouts) / group;
    std::vector<GrpoUpdate> updates(recipe_.grpo.updates);
    for (Size prompt = 0; prompt < prompts; ++prompt) {
      GrpoUpdate& update = updates[prompt * recipe_.grpo.updates / prompts];
      const std::vector<double> advantages =
          group_advantages(rewards.subspan(prompt * group, group), recipe_.grpo);
      update.answers += group;
      for (Size i = 0; i < group; ++i) {
        if (advantages[i] == 0 && !recipe_.needs_reference()) continue;
        update.batch.add(rollouts[prompt * group + i].sample());
        update.advantages.push_back(advantages[i]);
      }
    }
    return updates;
  }

  // V3.2 also keeps the experts that the sampler chose.
  void remember_policy(GrpoUpdate& update) {
    const ModelConfig& config = trainer_.model().config();
    const bool keeps_routes = recipe_.grpo.variant == GrpoVariant::v32 && config.router.chosen > 0;
    update.old = trainer_.measure(update.batch.excerpts(), {.with_routes = keeps_routes});
    for (Size s = 0; keeps_routes && s < update.batch.size(); ++s) {
      update.batch.excerpts()[s].routes =
          update.batch.part(update.old.routes, s, std::ssize(config.layers) * config.router.chosen);
    }
  }

  GrpoTerms weigh(GrpoUpdate& update) {
    WeightedBatch& batch = update.batch;
    Measurements policy;
    Measurements reference;
    if (recipe_.needs_reference())
      reference = trainer_.measure(batch.excerpts(), {.of_reference = true});
    if (recipe_.needs_reference() || !update.old.losses.empty())
      policy = trainer_.measure(batch.excerpts());
    const double share = 1 / static_cast<double>(update.answers);
    GrpoTerms mean;
    for (Size s = 0; s < batch.size(); ++s) {
      const auto of = [&](const Measurements& all) {
        return all.losses.empty() ? std::span<const float>() : batch.part(all.losses, s);
      };
      const GrpoTerms terms =
          weigh_answer(batch.weights(s), {of(policy), of(update.old), of(reference)},
                       update.advantages[s], share, recipe_.grpo);
      mean.loss += share * terms.loss;
      mean.kl += share * terms.kl;
    }
    return mean;
  }

  Validation measure(std::span<const Example> rows) override {
    const std::vector<Rollout> rollouts = answer(rows, 0);
    const std::vector<double> rewards = rewards_.of(rows, rollouts, context_.files.tokenizer);
    Validation result;
    result.tokens = answer_tokens(rollouts);
    result.reward = mean_of(rewards);
    result.loss = 0 - mean_of(rewards);
    for (std::size_t i = 0; i < std::min(rows.size(), shown_answers); ++i)
      result.answers.emplace_back(shown(rollouts[i])).reward = rewards[i];
    return result;
  }

  Rewards rewards_;
};

}  // namespace

std::unique_ptr<TrainingMethod> make_grpo(const MethodContext& context) {
  return std::make_unique<Grpo>(context, Rewards(context.request.record, context.callbacks));
}

}  // namespace kogia
