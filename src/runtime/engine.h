#pragma once

#include <functional>
#include <limits>
#include <optional>

#include "cache/disk_store.h"
#include "kogia/model.h"
#include "kogia/plan.h"
#include "runtime/chunks.h"
#include "runtime/distributed/runner.h"
#include "runtime/loading/damage_check.h"
#include "runtime/loading/residency.h"

namespace kogia {

// One sequence's part of a forward call.
struct Turn {
  History* history = nullptr;
  std::span<const TokenId> ids;         // that follow its cache
  Size drafts = 0;                      // as Segment's
  Size wanted = 0;                      // likewise
  std::span<const TokenId> upcoming{};  // the rest of its prompt
};

// A model, or one rank's share of it, with its weights and the device that it runs on.
class Engine {
 public:
  // Gets some rows, and the place of the first among all.
  using RowsCallback = std::function<void(Pass&, Tensor rows, Size first)>;

  // `path` is as for open_model. A config alone gets random weights.
  Engine(const std::filesystem::path& path, const ModelOptions& options, const Kernels& kernels,
         const ProgressCallback& progress, MemoryRules memory = {});

  [[nodiscard]] const Chunks& chunks() const { return chunks_; }
  [[nodiscard]] Size most_drafts() const { return options_.draft; }
  [[nodiscard]] const PagePool& pages() const { return *pages_; }
  [[nodiscard]] bool streams_experts() const { return streams_experts_; }
  [[nodiscard]] const Transformer& model() const { return *model_; }
  [[nodiscard]] const ModelConfig& config() const { return model_->config(); }
  [[nodiscard]] Size layers() const { return std::ssize(config().layers); }
  [[nodiscard]] Device& device() { return device_; }
  // Empty without a GPU.
  [[nodiscard]] const GpuPlan& gpu_plan() const { return gpu_plan_; }
  // Null for one rank.
  [[nodiscard]] DistributedRunner* runner() const { return runner_.get(); }
  // Of each rank, once it has carried out all that it was told.
  [[nodiscard]] std::vector<DistributedRunner::Report> reports() const;
  // In use on the fullest other rank, found the same way.
  [[nodiscard]] Size others_cache_bytes() const;
  // For caches on the rank with the least room, and for one sequence on the rank that needs most.
  [[nodiscard]] Size cache_budget() const { return cache_budget_; }
  [[nodiscard]] Size expected_cache_bytes(Size tokens) const;
  [[nodiscard]] SequenceCache new_cache() const {
    return SequenceCache(streams_, pages_, options_.snapshot_interval);
  }
  [[nodiscard]] SequenceCache new_drafter_cache() const {
    return SequenceCache(model_->registry().drafter_streams, pages_);
  }
  // Null without a cache folder. Made when it is first wanted, so short prompts leave no trace.
  std::shared_ptr<DiskStore> disk();
  [[nodiscard]] std::string cache_problem() const;
  // As Scheduler's, and like it for any thread.
  [[nodiscard]] std::string damage() const;
  // For ids that follow `start` others.
  void check_ids(std::span<const TokenId> ids, Size start) const;
  [[noreturn]] void refuse_non_finite(std::string_view what, Size position) const;
  void finish_loading();

  // The wanted tokens' streams after the first `layers` layers, in the device's activations. The
  // caller advances the histories.
  Tensor forward(std::span<const Turn> turns, Size layers, const ProgressFn& on_progress,
                 Observer* observer = nullptr);
  // Hands over the logits of streams that have left the last layer, a few rows at a time.
  void logits(Tensor streams, const RowsCallback& rows_done);

  // As Model's.
  std::vector<float> score(std::span<const TokenId> ids, const ProgressCallback& progress);
  std::vector<std::vector<float>> embed(std::span<const TokenId> ids, Size layer,
                                        const ProgressCallback& progress);
  void follow();

 private:
  [[nodiscard]] DistributedRunner::Report own_report() const;
  // The constructor's steps.
  Placement open_share(const std::filesystem::path& path, Ranks* ranks);
  void start_gpu(const Placement& placement, const Ranks* ranks, const ProgressCallback& progress);
  void start_runner(Ranks& ranks, const Placement& placement);
  void settle_chunks(const Placement& placement, const Ranks* ranks);

  ModelOptions options_;
  Device device_;
  std::unique_ptr<WeightSource> weights_;
  std::optional<Transformer> model_;
  std::vector<Stream> streams_;
  std::optional<DamageCheck> damage_;
  std::optional<Residency> residency_;
  bool streams_experts_ = false;  // on any rank
  Chunks chunks_;
  GpuPlan gpu_plan_;
  std::shared_ptr<PagePool> pages_;
  Size cache_budget_ = 0;
  // Tokens of one sequence. Only a GPU sets a limit, since its cache cannot spill.
  Size longest_held_ = std::numeric_limits<Size>::max();
  std::filesystem::path path_;
  std::string identity_;
  std::shared_ptr<DiskStore> disk_;
  std::unique_ptr<DistributedRunner> runner_;
};

}  // namespace kogia
