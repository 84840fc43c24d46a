#pragma once

#include <limits>
#include <optional>

#include "cache/file_hashes.h"
#include "comm/ranks.h"
#include "io/adapter/adapted_weights.h"
#include "kogia/model.h"
#include "kogia/plan.h"
#include "runtime/distributed/placement.h"
#include "runtime/loading/damage_check.h"
#include "runtime/loading/gpu_share.h"
#include "runtime/loading/held_weights.h"
#include "runtime/loading/residency.h"

namespace kogia {

// One rank's share of a model, placed in the memory of the backend that the options name. Above
// this, nothing knows which backend that is.
class LoadedModel {
 public:
  LoadedModel(const std::filesystem::path& path, const ModelOptions& options,
              const Kernels& kernels, const ProgressCallback& progress, MemoryRules memory);
  LoadedModel(const LoadedModel&) = delete;
  LoadedModel& operator=(const LoadedModel&) = delete;
  ~LoadedModel();

  [[nodiscard]] const Transformer& model() const { return *model_; }
  [[nodiscard]] const WeightSource& source() const { return *source_; }
  [[nodiscard]] const Placement& placement() const { return *placement_; }
  [[nodiscard]] Backend& backend() { return gpu_ ? static_cast<Backend&>(*gpu_) : cpu_; }
  [[nodiscard]] CpuBackend& cpu() { return cpu_; }
  // Null and empty on the CPU.
  [[nodiscard]] CudaBackend* gpu() const { return gpu_.get(); }
  [[nodiscard]] const GpuPlan& gpu_plan() const { return gpu_plan_; }
  [[nodiscard]] const DeviceChoice& device_choice() const { return device_choice_; }

  // The memory that is left for the KV cache.
  [[nodiscard]] const std::shared_ptr<PagePool>& pages() const { return pages_; }
  // In bytes, on the rank with the least, or else as much as is wanted. The host's pages spill to a
  // disk past their budget, but a GPU's would run out.
  [[nodiscard]] Size cache_budget(Size wanted) const {
    if (wanted == 0) return cache_budget_;
    return gpu() != nullptr ? std::min(wanted, cache_budget_) : wanted;
  }
  [[nodiscard]] Size spare_memory() const { return residency_->spare_memory(); }
  // On any rank.
  [[nodiscard]] bool streams_experts() const { return streams_experts_; }
  // In a pass of up to this many, a token's bits do not depend on its company, on any rank.
  static constexpr Size any_length = std::numeric_limits<Size>::max();
  [[nodiscard]] Size same_bits_tokens() const { return same_bits_tokens_; }
  // Fails if one sequence of that many tokens cannot be held.
  void check_length(Size tokens) const;

  // Its name in the disk cache, given FileHashes' name for its weights.
  [[nodiscard]] std::string identity(const std::string& weights) const;
  // Null if there is to be none. Made when it is first wanted, so short prompts leave no trace.
  std::shared_ptr<DiskStore> disk();
  // Starts hashing large files now, if the disk cache will need that.
  void prepare_disk();
  // Empty for none.
  [[nodiscard]] std::string disk_problem() const { return disk_ ? disk_->problem() : ""; }

  // The same for all copies of the model and its adapter.
  [[nodiscard]] std::string fingerprint(const std::filesystem::path& path) const;

  // Fails if a file has changed, or the loading in the background has failed.
  void check();
  // As Scheduler's, and like it for any thread.
  [[nodiscard]] std::string damage() const;
  void finish_loading();

 private:
  // Gives a notice for the user, or nothing.
  std::string open_share(const std::filesystem::path& path, const ModelOptions& options,
                         const MemoryRules& memory);
  void name_for_disk_cache(const std::filesystem::path& path, const ModelOptions& options);
  void fill_expert_cache(const ProgressCallback& progress);
  void agree_on_limits(Ranks& ranks);

  void load_gpu_share(const GpuShare& share, Size spill_bytes, cuda::Rules rules,
                      const ProgressCallback& progress);
  void load_gpu_if_it_suits(const std::filesystem::path& path, const ModelOptions& options,
                            const ProgressCallback& progress, const MemoryRules& memory,
                            Size host_memory);

  CpuBackend cpu_;
  std::shared_ptr<CudaBackend> gpu_;
  std::unique_ptr<HeldWeights> source_;
  AppliedAdapter adapter_;
  std::optional<Placement> placement_;
  std::optional<Transformer> model_;
  std::optional<DamageCheck> damage_;
  std::optional<Residency> residency_;
  GpuPlan gpu_plan_;
  DeviceChoice device_choice_;
  std::shared_ptr<PagePool> pages_;
  Size cache_budget_ = 0;
  bool streams_experts_ = false;
  // Tokens of one sequence. Only a GPU sets a limit, since its cache cannot spill to a disk.
  Size longest_held_ = std::numeric_limits<Size>::max();
  Size same_bits_tokens_ = any_length;
  std::optional<std::vector<Size>> taps_;  // DSpark's, once the ranks have agreed on them
  std::string settings_;                   // model_identity, or empty without a disk cache
  std::string label_;
  std::filesystem::path cache_folder_;
  Size cache_limit_ = 0;
  std::optional<FileHashes> hashes_;
  std::shared_ptr<DiskStore> disk_;
  bool keeps_heat_ = false;
};

}  // namespace kogia
