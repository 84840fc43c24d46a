#include "train/objectives/rollouts.h"

#include "runtime/engine.h"
#include "train/data/shuffle.h"

namespace kogia {
namespace {

Model model_over(const Replica& replica) {
  MemoryRules rules;
  rules.shared = [&replica] {
    return StoredModel{replica.model().config(),
                       std::make_unique<SharedWeights>(replica.model(), replica.parameters())};
  };
  const ModelOptions options{.threads = static_cast<int>(replica.cpu().pool.threads()),
                             .precision = Precision::exact,
                             .draft = 0};
  auto engine =
      std::make_shared<Engine>(".", options, replica.cpu().kernels, ignore_progress, rules);
  engine->cpu().arithmetic = replica.cpu().arithmetic;
  return model_of(std::move(engine));
}

}  // namespace

Rollouts::Rollouts(const Replica& replica, std::vector<TokenId> end_ids)
    : model_(model_over(replica)), end_ids_(std::move(end_ids)) {}

std::vector<Rollout> Rollouts::sample(std::span<const std::span<const TokenId>> prompts,
                                      const Request& request,
                                      const ProgressCallback& progress) const {
  GenerateOptions options;
  options.sampling.temperature = request.temperature;
  options.max_tokens = request.max_tokens;
  options.eos_ids = end_ids_;
  options.logprobs = 0;
  std::vector<Prompted> asked;
  for (const std::span<const TokenId> prompt : prompts) {
    for (Size i = 0; i < request.answers; ++i) {
      options.sampling.seed = hash_step(request.seed, asked.size());
      asked.push_back({{prompt.begin(), prompt.end()}, options});
    }
  }
  std::vector<Generation> replies = generate_all(model_, asked, [&](Size count) {
    const Size all = std::ssize(asked) * request.max_tokens;
    progress({"answering", Progress::Unit::tokens, count * request.max_tokens, all});
  });
  std::vector<Rollout> rollouts;
  for (Generation& reply : replies) {
    Transcript tokens{std::move(asked[rollouts.size()].prompt), {}};
    tokens.is_reply.resize(tokens.ids.size(), 0);
    tokens.ids.insert(tokens.ids.end(), reply.ids.begin(), reply.ids.end());
    tokens.is_reply.resize(tokens.ids.size(), 1);
    rollouts.push_back({std::move(tokens), std::move(reply)});
  }
  return rollouts;
}

}  // namespace kogia
