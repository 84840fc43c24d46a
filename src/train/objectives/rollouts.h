#pragma once

#include "eval/generate_all.h"
#include "train/data/examples.h"
#include "train/replica.h"

namespace kogia {

// A prompt with the answer that the model has sampled for it.
struct Rollout {
  Transcript tokens;
  Generation reply;

  [[nodiscard]] Sample sample() const { return {tokens.ids, tokens.is_reply}; }
  [[nodiscard]] std::span<const TokenId> prompt() const {
    return std::span(tokens.ids).first(tokens.ids.size() - reply.ids.size());
  }
};

// Samples from the very weights that a replica trains, through the scheduler.
class Rollouts {
 public:
  struct Request {
    Size answers = 1;  // for each prompt
    Size max_tokens = 0;
    double temperature = 0;
    std::uint64_t seed = 0;
  };

  // The replica must hold all the experts, and outlast it. Its GPU, if it has one, samples
  // sequences of up to `longest` tokens. With 0, the CPU does.
  Rollouts(Replica& replica, std::vector<TokenId> end_ids, Size longest);

  // A prompt's answers lie together. They are drawn from the whole distribution, so the trainer's
  // probabilities need no mask to be the sampler's.
  [[nodiscard]] std::vector<Rollout> sample(
      std::span<const std::span<const TokenId>> prompts, const Request& request,
      const ProgressCallback& progress = ignore_progress) const;

 private:
  Replica& replica_;
  std::shared_ptr<Engine> engine_;
  std::vector<TokenId> end_ids_;
};

}  // namespace kogia
