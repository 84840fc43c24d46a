// How an engine comes by its model, and shares it among the ranks, the GPU and the system's memory.

#include "base/fail.h"
#include "cache/cache_size.h"
#include "kogia/cache.h"
#include "runtime/chunks.h"
#include "runtime/engine.h"
#include "runtime/loading/drafter_check.h"
#include "runtime/loading/gpu_share.h"
#include "runtime/loading/identity.h"

namespace kogia {
namespace {

constexpr Size longest_draft = 64;
constexpr Size longest_chunk = 1 << 20;

const ModelOptions& checked(const ModelOptions& options) {
  if (options.device != "cpu" && options.device != "cuda")
    fail("there is no device '{}': use 'cpu' or 'cuda'", options.device);
  if (options.gpu_memory < 0) fail("gpu_memory is {}, but cannot be negative", options.gpu_memory);
  if (options.gpu_memory > 0 && options.device != "cuda")
    fail("a limit on the GPU's memory needs device 'cuda'");
  if (options.device == "cuda" && ranks_of(options.cluster) != nullptr &&
      options.parallel != Parallel::pipeline) {
    fail("device 'cuda' cannot share experts among ranks: use --parallel pipeline");
  }
  if (options.chunk < 0 || options.chunk > longest_chunk) {
    fail("chunk is {}, but must be from 1 to {}, or 0 for the default", options.chunk,
         longest_chunk);
  }
  if (options.snapshot_interval < 1 || options.snapshot_interval > longest_chunk ||
      options.snapshot_interval % tokens_per_block != 0) {
    fail("snapshot_interval is {}, but must be a multiple of {} up to {}",
         options.snapshot_interval, tokens_per_block, longest_chunk);
  }
  if (options.draft < 0 || options.draft > longest_draft) {
    fail("draft is {}, but must be from 0 to {}", options.draft, longest_draft);
  }
  if (options.cache_limit < 0)
    fail("cache_limit is {}, but cannot be negative", options.cache_limit);
  return options;
}

// All that decides which commands rank 0 gives, or the bits of what the others compute.
std::vector<Ranks::Fact> shared_facts(const ModelOptions& options, const Kernels& kernels,
                                      const std::string& fingerprint) {
  return {{"the model's config and weights", "SHA-256 " + fingerprint.substr(0, 12)},
          {"--parallel", options.parallel == Parallel::pipeline ? "pipeline" : "experts"},
          {"--precision", std::string(precision_name(options.precision))},
          {"--device", options.device},
          {"--chunk", std::to_string(options.chunk)},
          {"--draft", std::to_string(options.draft)},
          {"the disk cache", options.cache_folder.empty() ? "none" : "one"},
          {"snapshot_interval", std::to_string(options.snapshot_interval)},
          {"the instruction set, which KOGIA_ISA chooses", std::string(kernels.name)}};
}

// The most tokens, up to `context`, whose cache takes no more than `budget` bytes.
Size longest_within(std::span<const Stream> streams, Size budget, Size context) {
  const auto fits = [&](Size tokens) { return expected_cache_bytes(streams, tokens) <= budget; };
  if (fits(context)) return context;
  Size longest = 0;
  for (Size too_long = context; too_long - longest > 1;) {
    const Size middle = (longest + too_long) / 2;
    (fits(middle) ? longest : too_long) = middle;
  }
  return longest;
}

}  // namespace

Engine::Engine(const std::filesystem::path& path, const ModelOptions& options,
               const Kernels& kernels, const ProgressCallback& progress, MemoryRules memory)
    : options_(checked(options)),
      device_(kernels, options.threads, options.precision),
      chunks_{options.chunk},
      path_(std::filesystem::absolute(path).lexically_normal()) {
  Ranks* const ranks = ranks_of(options.cluster);
  if (options.device == "cuda") device_.gpu = std::make_shared<gpu::Gpu>(memory.gpu);
  const Placement placement = open_share(path, ranks);
  DamageCheck& damage = damage_.emplace(*weights_, *model_);
  device_.check_files = [&damage] { damage.check_files(); };
  device_.refuse_nan = [&damage](const Weight& weight) { damage.refuse_nan(weight); };
  if (ranks != nullptr) {
    memory.available = [all = memory.available, sharers = std::ssize(ranks->neighbours())] {
      return all() / sharers;
    };
  }
  if (device_.gpu != nullptr) start_gpu(placement, ranks, progress);
  residency_.emplace(*weights_, *model_, device_, memory, progress);
  damage.check_all();
  streams_experts_ = residency_->streams_experts();
  if (device_.gpu == nullptr) {
    // The other half is for activations, and for weights that run from their files.
    const Size budget = residency_->spare_memory() / 2;
    pages_ = std::make_shared<PagePool>(
        budget, options.cache_folder.empty() ? default_cache_folder() : options.cache_folder);
  }
  cache_budget_ = pages_->budget();
  if (ranks != nullptr) start_runner(*ranks, placement);
  settle_chunks(placement, ranks);
}

// Finds this rank's weights in their files, and makes sure that all ranks have the same model.
Placement Engine::open_share(const std::filesystem::path& path, Ranks* ranks) {
  const int rank = ranks != nullptr ? ranks->rank() : 0;
  StoredModel stored = open_model(path);
  const bool drafts = options_.draft > 0 && rank == 0;
  const std::string notice = drafts ? keep_first_drafter(path, stored) : "";
  if (!drafts) stored.config.drafters.clear();
  const Placement placement(stored.config, options_.parallel, ranks != nullptr ? ranks->count() : 1,
                            rank);
  auto held = std::make_unique<HeldWeights>(stored.config, std::move(stored.weights), placement);
  model_.emplace(std::move(stored.config), *held, options_.precision, drafts);
  held->check_all_used();
  if (!notice.empty() && options_.notice) options_.notice(notice);
  streams_ = placement.held(model_->registry().streams);
  if (!options_.cache_folder.empty() && !held->files().empty()) {
    identity_ = model_identity(path, *held, model_->registry().streams, device_);
    if (const Interval own = placement.layers(); own.end - own.begin < layers()) {
      identity_ = stage_identity(identity_, placement.working_ranks(), own);
    }
  }
  if (ranks != nullptr) {
    ranks->agree(shared_facts(options_, device_.kernels, model_fingerprint(path, *held)));
  }
  weights_ = std::move(held);
  return placement;
}

// The chunk is settled here, since its activations take room from the experts and the cache.
void Engine::start_gpu(const Placement& placement, const Ranks* ranks,
                       const ProgressCallback& progress) {
  if (ranks != nullptr && chunks_.longest == 0) {
    chunks_.longest = default_chunk(config(), options_.parallel, ranks->count());
  }
  const Size free = device_.gpu->card().free_bytes();
  const Size memory = options_.gpu_memory > 0 ? std::min(options_.gpu_memory, free) : free;
  const GpuShare share =
      share_with_gpu(*model_, placement, memory, chunks_.longest, device_.gpu->rules());
  load_gpu(share, device_, progress);
  gpu_plan_ = share.plan;
  chunks_.longest = gpu_plan_.chunk;
  pages_ = std::make_shared<PagePool>(gpu_plan_.cache_bytes, device_.gpu);
  longest_held_ = longest_within(streams_, gpu_plan_.cache_bytes, config().context);
}

// All ranks go by the tightest limits among them.
void Engine::start_runner(Ranks& ranks, const Placement& placement) {
  for (RankMessage& other : ranks.all_gather(
           RankMessage().put(streams_experts_).put(cache_budget_).put(longest_held_))) {
    streams_experts_ |= other.take<bool>();
    cache_budget_ = std::min(cache_budget_, other.take<Size>());
    longest_held_ = std::min(longest_held_, other.take<Size>());
  }
  runner_ = options_.parallel == Parallel::pipeline
                ? make_pipeline(ranks, placement, device_, *model_, chunks_)
                : make_expert_parallel(ranks, placement, device_, *model_);
}

void Engine::settle_chunks(const Placement& placement, const Ranks* ranks) {
  const bool in_ranks_memory = ranks != nullptr && !streams_experts_;
  if (chunks_.longest == 0) {
    chunks_.longest = in_ranks_memory
                          ? default_chunk(config(), options_.parallel, ranks->count())
                          : default_chunk(config(), streams_experts_, residency_->spare_memory());
  }
  // From a disk or on a GPU, a short chunk takes about as long as a long one.
  if (in_ranks_memory && options_.parallel == Parallel::pipeline && device_.gpu == nullptr) {
    chunks_.shortest = shortest_chunk(config(), device_.pool.threads());
    chunks_.stages = placement.working_ranks();
  }
}

}  // namespace kogia
