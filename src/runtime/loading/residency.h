#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <thread>

#include "backend/cuda/cuda_backend.h"
#include "base/fs/mapping.h"
#include "base/resources.h"
#include "io/open_model.h"
#include "kogia/progress.h"
#include "model/transformer.h"
#include "runtime/loading/random_quantized.h"

namespace kogia {

struct MemoryRules {
  std::function<Size()> available = available_memory;
  Size most_waited_for = Size{6} << 30;  // of experts
  cuda::Rules gpu{};
  FormatChoice random_formats{};  // of a model without files, in place of its config's
  // Gives weights that another model has placed in memory, in place of those at the path.
  std::function<StoredModel()> shared{};
  const cuda::Weights* lender = nullptr;  // that model's on the GPU, if it is there
};

// Unlike a file's pages, copies cannot be evicted, so they leave room for the KV cache and for
// other programs.
Size room_for_copies(Size available);

// Repacks matrices into huge pages, each one's rows shared out among the NUMA nodes: first those
// that every token reads, then the experts, each only if all of them fit. The rest run from their
// files, and so do many experts until their turn comes in the background. What stays on a GPU is
// left out, and copies that it may want are pinned.
class Residency {
 public:
  Residency(const WeightSource& source, const Transformer& model, CpuBackend& cpu, CudaBackend* gpu,
            const MemoryRules& rules, Size available, const ProgressCallback& progress);
  Residency(const Residency&) = delete;
  Residency& operator=(const Residency&) = delete;
  ~Residency();

  [[nodiscard]] bool streams_experts() const { return streams_experts_; }
  // What is left of the memory when all copies are made.
  [[nodiscard]] Size spare_memory() const { return spare_memory_; }

  // Throws what the background has met, if anything.
  void check() const;
  void wait();

 private:
  void pin(CudaBackend* gpu);

  std::vector<Memory> memory_;
  std::vector<Allocation> pins_;
  bool streams_experts_ = false;
  Size spare_memory_;
  std::atomic<bool> stopping_{false};
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
  std::thread background_;
};

}  // namespace kogia
