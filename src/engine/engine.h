#pragma once

#include <functional>
#include <optional>

#include "cache/disk_store.h"
#include "engine/residency.h"
#include "kogia/model.h"
#include "model/transformer.h"

namespace kogia {

// 512 tokens, or up to 4,096 where experts are many or read from disk, and memory allows.
Size default_chunk(const ModelConfig& config, bool streams_experts, Size spare_memory);

// A model, its weights and the device that it runs on.
class Engine {
 public:
  // Gets rows for some tokens, and the place of the first among the ids.
  using ChunkCallback = std::function<void(Pass&, Tensor rows, Size first)>;
  // Gets the share of a pass that is done, often. It may throw to stop the pass.
  using Pulse = std::function<void(double share)>;

  static constexpr Size most_logit_rows = 96;  // at once

  // `path` is as for open_model. A config alone gets random weights.
  Engine(const std::filesystem::path& path, const ModelOptions& options, const Kernels& kernels,
         const ProgressCallback& progress, const MemoryRules& memory = {});

  [[nodiscard]] Size chunk() const { return options_.chunk; }
  [[nodiscard]] Size most_drafts() const { return options_.draft; }
  [[nodiscard]] const PagePool& pages() const { return *pages_; }
  [[nodiscard]] bool streams_experts() const { return residency_->streams_experts(); }
  [[nodiscard]] const Transformer& model() const { return *model_; }
  [[nodiscard]] const ModelConfig& config() const { return model_->config(); }
  [[nodiscard]] Device& device() { return device_; }
  [[nodiscard]] SequenceCache new_cache() const {
    return SequenceCache(model_->inventory().streams, pages_, options_.snapshot_interval);
  }
  [[nodiscard]] SequenceCache new_drafter_cache() const {
    return SequenceCache(model_->inventory().drafter_streams, pages_);
  }
  // Null without a cache folder. Made when it is first wanted, so short prompts leave no trace.
  std::shared_ptr<DiskStore> disk();
  [[nodiscard]] std::string cache_problem() const { return disk_ ? disk_->problem() : ""; }
  // For ids that follow `start` others.
  void check_ids(std::span<const TokenId> ids, Size start) const;
  [[noreturn]] void refuse_non_finite(std::string_view what, Size position) const;
  void finish_loading();

  // The streams after the first `halves` halves of layers. The caller advances the caches.
  Tensor forward(Pass& pass, Size halves, const Pulse& pulse);

  // Reads `ids`, and writes the logits that follow the last of them. Unless
  // `whole_last_layer`, only that token goes through the last feed-forward network.
  void predict(SequenceCache& cache, std::span<const TokenId> ids, const ProgressCallback& progress,
               std::span<float> logits, bool whole_last_layer = false);
  // Reads `ids`, and hands over the logits that follow each of them, a few rows at a time.
  void predict_each(SequenceCache& cache, std::span<const TokenId> ids,
                    const ProgressCallback& progress, const ChunkCallback& logits_done);
  // As Model's.
  std::vector<float> score(std::span<const TokenId> ids, const ProgressCallback& progress);
  std::vector<std::vector<float>> embed(std::span<const TokenId> ids, Size layer,
                                        const ProgressCallback& progress);

 private:
  // Checks `ids` and runs them through the first `halves` halves of layers, a chunk at a time.
  void read(SequenceCache& cache, std::span<const TokenId> ids, Size halves,
            const ProgressCallback& progress, const ChunkCallback& chunk_done);

  ModelOptions options_;
  Device device_;
  std::unique_ptr<WeightSource> weights_;
  std::optional<Transformer> model_;
  std::optional<Residency> residency_;
  std::shared_ptr<PagePool> pages_;
  std::filesystem::path path_;
  std::string identity_;
  std::shared_ptr<DiskStore> disk_;
};

}  // namespace kogia
