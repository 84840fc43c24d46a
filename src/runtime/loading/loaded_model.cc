#include "runtime/loading/loaded_model.h"

#include "backend/cuda/page_pool.h"
#include "base/digest.h"
#include "base/fail.h"
#include "base/fs/private_files.h"
#include "cache/cache_size.h"
#include "kogia/cache.h"
#include "runtime/chunks.h"
#include "runtime/loading/device_choice.h"
#include "runtime/loading/drafter_check.h"
#include "runtime/loading/identity.h"
#include "runtime/loading/scaled_down.h"
#include "text/tokenizer/token_map.h"

namespace kogia {
namespace {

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
          {"the instruction set, which KOGIA_ISA chooses", std::string(kernels.numerics)}};
}

// The most tokens, up to `context`, whose cache takes no more than `budget` bytes.
Size longest_within(std::span<const CacheStream> streams, Size budget, Size context) {
  const auto fits = [&](Size tokens) { return expected_cache_bytes(streams, tokens) <= budget; };
  if (fits(context)) return context;
  Size longest = 0;
  for (Size too_long = context; too_long - longest > 1;) {
    const Size middle = (longest + too_long) / 2;
    (fits(middle) ? longest : too_long) = middle;
  }
  return longest;
}

std::string with_adapter(std::string of_model, const AppliedAdapter& adapter) {
  if (adapter.digest.empty()) return of_model;
  Digest digest = Digest::sha256();
  digest.add(of_model + adapter.digest);
  return digest.finish();
}

// With and without an MTP module, a model has different numbers of experts.
DiskStore::Name heat_entry(const cuda::ExpertHeat& heat) {
  return {fmt::format("{:064x}", heat.usual().size()), DiskStore::Kind::heat};
}

}  // namespace

LoadedModel::LoadedModel(const std::filesystem::path& path, const ModelOptions& options,
                         const Kernels& kernels, const ProgressCallback& progress,
                         MemoryRules memory)
    : cpu_(kernels, options.threads, options.precision) {
  Ranks* const ranks = ranks_of(options.cluster);
  if (options.device == "cuda") open_own_gpu(ranks);
  const std::string notice = open_share(path, options, memory);
  if (!notice.empty() && options.notice) options.notice(notice);
  if (ranks != nullptr) {
    ranks->agree(shared_facts(options, kernels, fingerprint(path)));
    memory.available = [all = memory.available, sharers = std::ssize(ranks->neighbours())] {
      return all() / sharers;
    };
  }
  // The GPU's share and the host's go by the same figure. Weights without files have their memory.
  const Size available = memory.available();
  const Size host_memory = source_->files().empty() ? 0 : available;
  if (adapter_.adapts_experts && options.device != "cpu") {
    constexpr std::string_view why =
        "the adapter changes routed experts, which only the CPU can run";
    if (options.device == "cuda") fail("{}: merge it with `convert --adapter`", why);
    device_choice_.reason = fmt::format("running on the CPU: {}", why);
  } else if (options.device == "cuda") {
    load_gpu_share(plan_own_gpu(*model_, *placement_, options, memory, host_memory), 0, memory.gpu,
                   progress);
  } else if (options.device == "auto") {
    load_gpu_if_it_suits(path, options, progress, memory, host_memory);
  }
  name_for_disk_cache(path, options);
  residency_.emplace(*source_, *model_, cpu_, gpu_.get(), memory, available, progress);
  cpu_.host().experts = {};  // of the self-check
  if (gpu_ && gpu_->experts().misses()) fill_expert_cache(progress);
  damage_->check_all();
  streams_experts_ = residency_->streams_experts();
  if (!gpu_) {
    // The other half is for activations, and for weights that run from their files.
    Size budget = spare_memory() / 2;
    if (ranks == nullptr && streams_experts_)
      budget = split_for_streaming(model_->config(), options.chunk, spare_memory()).cache_bytes;
    pages_ = std::make_shared<HostPagePool>(
        budget, options.cache_folder.empty() ? default_cache_folder() : options.cache_folder);
  }
  cache_budget_ = pages_->budget();
  if (gpu_) same_bits_tokens_ = gpu_->rules().gemv_limit;
  if (ranks != nullptr) agree_on_limits(*ranks);
}

// It starts with what was hot in earlier runs.
void LoadedModel::fill_expert_cache(const ProgressCallback& progress) {
  cuda::ExpertHeat& heat = gpu_->experts().heat();
  keeps_heat_ = disk() != nullptr;
  if (keeps_heat_) {
    std::vector<float> usual(heat.usual().size());
    std::vector<char> buffer;
    const std::span bytes = disk_->read(heat_entry(heat), 4 * std::ssize(usual), buffer);
    std::ranges::copy(bytes, reinterpret_cast<char*>(usual.data()));
    heat.start_from(usual);
  }
  gpu_->experts().fill([&](Size sent, Size all) {
    progress({"loading the GPU", Progress::Unit::bytes, sent, all});
  });
}

LoadedModel::~LoadedModel() {
  if (disk_) disk_->follow_identity();
  if (!keeps_heat_) return;
  const cuda::ExpertHeat& heat = gpu_->experts().heat();
  const std::span bytes = std::as_bytes(heat.usual());
  disk_->write(heat_entry(heat), {reinterpret_cast<const char*>(bytes.data()), bytes.size()},
               file_time_now(), {});
}

// Finds this rank's weights in their files.
std::string LoadedModel::open_share(const std::filesystem::path& path, const ModelOptions& options,
                                    const MemoryRules& memory) {
  Ranks* const ranks = ranks_of(options.cluster);
  const int rank = ranks != nullptr ? ranks->rank() : 0;
  StoredModel stored = memory.shared ? memory.shared() : open_model(path);
  const bool drafts = options.draft > 0 && rank == 0;
  std::string notice = drafts ? keep_first_drafter(path, stored) : "";
  if (!drafts) stored.config.drafters.clear();
  // Only rank 0 has the drafter, but all must make the taps that it reads.
  if (!taps_) {
    taps_ = stored.config.drafters.empty() ? std::vector<Size>() : stored.config.dspark.taps;
    if (ranks != nullptr) {
      std::vector<RankMessage> all =
          ranks->all_gather(RankMessage().put_list(std::span<const Size>(*taps_)));
      const auto of_first = all[0].take_list<Size>();
      taps_->assign(of_first.begin(), of_first.end());
    }
  }
  stored.config.dspark.taps = *taps_;
  placement_.emplace(stored.config, options.parallel, ranks != nullptr ? ranks->count() : 1, rank);
  constexpr Size random_engram_rows = 8191;  // 52 MB for each of V4.1's tables
  if (!options.adapter.empty()) adapter_ = apply_adapter(options.adapter, stored);
  if (stored.weights && !memory.shared) fill_token_map(stored.config, path);
  if (!stored.weights) shrink_engram(stored.config, random_engram_rows);
  if (!stored.weights && memory.random_formats) {
    stored.weights = std::make_unique<RandomQuantizedWeights>(stored.config, memory.random_formats);
  }
  source_ = std::make_unique<HeldWeights>(stored.config, std::move(stored.weights), *placement_);
  model_.emplace(std::move(stored.config), *source_, options.precision, options.draft > 0);
  source_->check_all_used();
  damage_.emplace(*source_, *model_);
  cpu_.host().check_files = [this] { damage_->check_files(); };
  cpu_.host().refuse_nan = [this](const Weight& weight) { damage_->refuse_nan(weight); };
  return notice;
}

void LoadedModel::name_for_disk_cache(const std::filesystem::path& path,
                                      const ModelOptions& options) {
  label_ = fmt::format("{} ({}, {})", std::filesystem::absolute(path).lexically_normal().string(),
                       precision_name(options.precision),
                       gpu_ ? std::string_view(gpu_->device().facts().name) : cpu_.kernels.name);
  if (!options.adapter.empty())
    label_ += " with " + std::filesystem::absolute(options.adapter).lexically_normal().string();
  if (options.cache_folder.empty() || source_->files().empty()) return;
  settings_ = with_adapter(model_identity(path, *model_, cpu_, gpu_.get()), adapter_);
  cache_folder_ = options.cache_folder;
  cache_limit_ = options.cache_limit;
}

std::string LoadedModel::identity(const std::string& weights) const {
  Digest digest = Digest::sha256();
  digest.add(settings_ + weights);
  const Interval own = placement_->layers();
  if (own.end - own.begin == std::ssize(model_->config().layers)) return digest.finish();
  return stage_identity(digest.finish(), placement_->working_ranks(), own);
}

// Until the files are hashed, their entries are theirs alone.
std::shared_ptr<DiskStore> LoadedModel::disk() {
  if (disk_) disk_->follow_identity();
  if (disk_ || settings_.empty()) return disk_;
  hashes_.emplace(source_->files(), cache_folder_);
  const auto of_all_copies = [this] {
    const std::string contents = hashes_->contents();
    return contents.empty() ? "" : identity("holds " + contents);
  };
  return disk_ = std::make_shared<DiskStore>(cache_folder_, identity(hashes_->stamp()), label_,
                                             cache_limit_, of_all_copies);
}

void LoadedModel::prepare_disk() {
  const auto is_large = [](const auto& file) { return file->facts().size > small_file_bytes; };
  if (std::ranges::any_of(source_->files(), is_large)) disk();
}

void LoadedModel::load_gpu_share(const GpuShare& share, Size spill_bytes, cuda::Rules rules,
                                 const ProgressCallback& progress) {
  // A batch of decoded tokens may be longer than a very short chunk.
  rules.longest_pass = std::max(share.plan.chunk, std::min(rules.longest_pass, rules.gemm_limit));
  gpu_ = std::make_shared<CudaBackend>(cpu_, rules);
  load_gpu(*model_, share, *gpu_, progress);
  gpu_plan_ = share.plan;
  gpu_plan_.held_experts = gpu_->experts().capacity();
  pages_ = std::make_shared<CudaPagePool>(gpu_, gpu_plan_.cache_bytes, spill_bytes,
                                          gpu_plan_.lent_bytes);
  longest_held_ = longest_within(placement_->held(model_->registry().cache_streams),
                                 pages_->budget() + spill_bytes, model_->config().context);
}

void LoadedModel::load_gpu_if_it_suits(const std::filesystem::path& path,
                                       const ModelOptions& options,
                                       const ProgressCallback& progress, const MemoryRules& memory,
                                       Size host_memory) {
  const auto load = [&](const GpuShare& share, Size spill_bytes) -> CudaBackend& {
    load_gpu_share(share, spill_bytes, memory.gpu, progress);
    return *gpu_;
  };
  device_choice_ = choose_device(*model_, *placement_, cpu_, options, memory, host_memory, load);
  if (device_choice_.uses_gpu) return;
  if (gpu_) {
    pages_.reset();
    gpu_.reset();
    gpu_plan_ = {};
    longest_held_ = std::numeric_limits<Size>::max();
    // The host has let go of the weights that it sent.
    damage_.reset();
    model_.reset();
    source_.reset();
    open_share(path, options, memory);
  }
  cuda::close_idle_device();
}

// All ranks go by the tightest among them.
void LoadedModel::agree_on_limits(Ranks& ranks) {
  for (RankMessage& other : ranks.all_gather(RankMessage()
                                                 .put(streams_experts_)
                                                 .put(cache_budget_)
                                                 .put(longest_held_)
                                                 .put(same_bits_tokens_))) {
    streams_experts_ |= other.take<bool>();
    cache_budget_ = std::min(cache_budget_, other.take<Size>());
    longest_held_ = std::min(longest_held_, other.take<Size>());
    same_bits_tokens_ = std::min(same_bits_tokens_, other.take<Size>());
  }
}

void LoadedModel::check_length(Size tokens) const {
  if (tokens <= longest_held_) return;
  fail(
      "{} tokens are more than the {} whose cache fits in the GPU's memory: shorten the input, "
      "or use a smaller chunk, more memory or device 'cpu'",
      tokens, longest_held_);
}

std::string LoadedModel::fingerprint(const std::filesystem::path& path) const {
  return with_adapter(model_fingerprint(path, *source_, model_->config()), adapter_);
}

void LoadedModel::check() {
  damage_->check_files();
  residency_->check();
}

std::string LoadedModel::damage() const {
  try {
    damage_->check_all();
    residency_->check();
  } catch (const std::exception& error) {
    return error.what();
  }
  return {};
}

void LoadedModel::finish_loading() {
  residency_->wait();
  residency_->check();
}

}  // namespace kogia
