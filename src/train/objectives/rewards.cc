#include "train/objectives/rewards.h"

#include "base/fail.h"

namespace kogia {

Rewards::Rewards(const RunRecord& record, const TrainCallbacks& callbacks)
    : rules_(record.rewards.begin(), record.rewards.end()), own_(callbacks.reward) {
  if (rules_.empty() && !own_) rules_.emplace_back("answer");
}

void Rewards::check(const Row& row) const {
  for (const AnswerRule& rule : rules_) rule.check(row);
}

std::vector<double> Rewards::of(std::span<const Example> rows, std::span<const Rollout> rollouts,
                                const Tokenizer& tokenizer) const {
  const std::string place = "a row";
  const std::size_t each = rollouts.size() / rows.size();
  std::vector<RewardRequest> asked;
  std::vector<double> rewards(rollouts.size());
  for (const Example& example : rows) {
    const RowJson row = RowJson::parse(example.row);
    const std::string prompt = tokenizer.decode(example.samples[0].ids);
    const bool is_thinking = opens_thought(example.samples[0].ids, tokenizer);
    for (const Rollout& rollout : rollouts.subspan(asked.size(), each)) {
      const std::string answer = reply_text(rollout.reply, tokenizer);
      for (const AnswerRule& rule : rules_)
        rewards[asked.size()] += rule.passes(answer, {row, place}, is_thinking) ? 1 : 0;
      asked.push_back({prompt, answer, rollout.reply.finish == Finish::end_of_text, example.row});
    }
  }
  if (!own_) return rewards;
  const std::vector<double> given = own_(asked);
  if (given.size() != asked.size()) fail("{} answers got {} rewards", asked.size(), given.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (!std::isfinite(given[i])) fail("an answer's reward is {}, which is not finite", given[i]);
    rewards[i] += given[i];
  }
  return rewards;
}

}  // namespace kogia
