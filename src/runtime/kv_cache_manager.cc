#include "runtime/kv_cache_manager.h"

#include "cache/cache_size.h"
#include "comm/ranks.h"

namespace kogia {

KvCacheManager::KvCacheManager(const LoadedModel& loaded, const ModelOptions& options)
    : loaded_(loaded),
      options_(options),
      streams_(loaded.placement().held(loaded.model().registry().cache_streams)) {}

Size KvCacheManager::expected_bytes(Size tokens) const {
  const Transformer& model = loaded_.model();
  const Ranks* const ranks = ranks_of(options_.cluster);
  const int count = ranks != nullptr ? ranks->count() : 1;
  Size most = 0;
  for (int rank = 0; rank < count; ++rank) {
    const Placement placement(model.config(), options_.parallel, count, rank);
    most = std::max(most,
                    expected_cache_bytes(placement.held(model.registry().cache_streams), tokens));
  }
  return most;
}

}  // namespace kogia
