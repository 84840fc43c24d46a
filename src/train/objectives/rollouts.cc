#include "train/objectives/rollouts.h"

#include "base/fail.h"
#include "base/fs/files.h"
#include "cache/cache_size.h"
#include "runtime/engine.h"
#include "train/data/shuffle.h"

namespace kogia {
namespace {

// In passes of no more, a token's bits do not depend on which others the scheduler has put beside
// it.
constexpr Size gpu_streams = cuda::Rules{}.gemv_limit;

// The sampler shares the trainer's frozen dense matrices, and has its own copy of all others.
// Frozen experts get up to a quarter of the room, and the host computes the rest.
void plan_gpu_sampler(Replica& replica, Size longest, ModelOptions& options, MemoryRules& rules) {
  TrainingGpu& gpu = *replica.gpu();
  const Transformer& model = replica.model();
  options.device = "cuda";
  options.precision =
      gpu.backend().activation_format() == Format::bf16 ? Precision::fast : Precision::exact;
  options.chunk = rules.gpu.longest_pass = gpu_streams;
  rules.lender = &gpu.backend().weights();
  const GpuPlan plan = share_with_gpu(model, Placement(model.config()),
                                      {Size{1} << 50, options.chunk, 0, rules.gpu, rules.lender})
                           .plan;
  const bool trains_experts = std::ranges::any_of(
      replica.parameters().list(), [](const Parameter& one) { return one.id.expert >= 0; });
  const Size cache = gpu_streams * expected_cache_bytes(model.registry().cache_streams, longest);
  constexpr Size least_cache = 128 << 20;
  options.gpu_memory =
      plan.dense_bytes + plan.working_bytes + least_cache +
      std::max(std::min(cache, gpu.room() / 8), 2 * cache / gpu_streams) +
      (trains_experts ? plan.expert_bytes : std::min(plan.expert_bytes, gpu.room() / 4));
  if (options.gpu_memory > gpu.room()) {
    fail(
        "sampling answers needs {} of the GPU's memory, and the weights leave {}: choose a smaller "
        "model, give --lora, or use --device cpu",
        readable_bytes(options.gpu_memory), readable_bytes(gpu.room()));
  }
  gpu.set_aside(options.gpu_memory);
  gpu.backend().wait();
}

std::shared_ptr<Engine> engine_over(Replica& replica, Size longest) {
  const bool on_gpu = replica.gpu() != nullptr && longest > 0;
  MemoryRules rules;
  rules.shared = [&] {
    StoredModel stored{replica.model().config(),
                       std::make_unique<SharedWeights>(replica.model(), replica.parameters())};
    if (on_gpu) stored.config.context = longest;
    return stored;
  };
  ModelOptions options{.threads = static_cast<int>(replica.cpu().pool.threads()),
                       .precision = Precision::exact,
                       .draft = 0};
  if (on_gpu) plan_gpu_sampler(replica, longest, options, rules);
  auto engine =
      std::make_shared<Engine>(".", options, replica.cpu().kernels, ignore_progress, rules);
  if (!on_gpu) engine->cpu().arithmetic = replica.cpu().arithmetic;
  return engine;
}

}  // namespace

Rollouts::Rollouts(Replica& replica, std::vector<TokenId> end_ids, Size longest)
    : replica_(replica), engine_(engine_over(replica, longest)), end_ids_(std::move(end_ids)) {}

std::vector<Rollout> Rollouts::sample(std::span<const std::span<const TokenId>> prompts,
                                      const Request& request,
                                      const ProgressCallback& progress) const {
  CudaBackend* const gpu = engine_->weights().gpu();
  replica_.fetch_blocks(false);
  if (gpu != nullptr) gpu->weights().send_again();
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
  const auto tell = [&](Size count) {
    const Size all = std::ssize(asked) * request.max_tokens;
    progress({"answering", Progress::Unit::tokens, count * request.max_tokens, all});
  };
  std::vector<Generation> replies =
      generate_all(model_of(engine_), asked, tell, gpu != nullptr ? gpu_streams : usual_streams);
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
