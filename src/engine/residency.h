#pragma once

#include <atomic>
#include <thread>

#include "base/thread_pool.h"
#include "kogia/progress.h"
#include "model/transformer.h"

namespace kogia {

// Moves weights from their files' pages into huge pages, where decoding reads them faster: first
// those that every token reads, then the experts, each only if all of them fit. Addresses do not
// change, so a large set of experts moves in the background while the model already runs.
class Residency {
 public:
  Residency(const WeightSource& checkpoint, const Transformer& model, ThreadPool& pool,
            const ProgressCallback& progress);
  Residency(const Residency&) = delete;
  Residency& operator=(const Residency&) = delete;
  ~Residency();

  void wait();

 private:
  std::atomic<bool> stopping_{false};
  std::thread background_;
};

}  // namespace kogia
