#pragma once

#include "eval/answers.h"
#include "kogia/train.h"
#include "train/objectives/rollouts.h"
#include "train/run/run_record.h"

namespace kogia {

// An answer's reward is 1 for each built-in rule that it passes, plus what the caller gives it.
class Rewards {
 public:
  Rewards(const RunRecord& record, const TrainCallbacks& callbacks);

  // Fails if a row lacks what a rule needs.
  void check(const Row& row) const;
  // Each row has an equal share of the rollouts, in order.
  [[nodiscard]] std::vector<double> of(std::span<const Example> rows,
                                       std::span<const Rollout> rollouts,
                                       const Tokenizer& tokenizer) const;

 private:
  std::vector<AnswerRule> rules_;
  RewardCallback own_;
};

}  // namespace kogia
