#pragma once

#include "runtime/loading/loaded_model.h"

namespace kogia {

// Makes one rank's KV caches, which share its page pool.
class KvCacheManager {
 public:
  KvCacheManager(const LoadedModel& loaded, const ModelOptions& options);

  [[nodiscard]] SequenceCache new_cache() const {
    return SequenceCache(streams_, loaded_.pages(), options_.snapshot_interval);
  }
  [[nodiscard]] SequenceCache new_drafter_cache() const {
    return SequenceCache(loaded_.model().registry().drafter_streams, loaded_.pages());
  }

  [[nodiscard]] Size bytes_in_use() const { return loaded_.pages()->bytes_in_use(); }
  // For one sequence, on the rank that needs most.
  [[nodiscard]] Size expected_bytes(Size tokens) const;

 private:
  const LoadedModel& loaded_;
  ModelOptions options_;
  std::vector<CacheStream> streams_;
};

}  // namespace kogia
