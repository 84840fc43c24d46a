#pragma once

#include "backend/cuda/cuda_backend.h"
#include "kogia/plan.h"
#include "kogia/progress.h"
#include "model/transformer.h"
#include "runtime/distributed/placement.h"

namespace kogia {

// What a GPU holds of a model: the dense weights, room to work, then all experts and the embedding
// if they fit beside the KV cache, or else a cache of experts.
struct GpuShare {
  struct Layer {
    std::vector<Expert> experts;
    // These two are as cuda::ExpertLayer's.
    Size fixed = 0;
    bool is_last = false;
  };

  GpuPlan plan;
  std::vector<const WeightRegistry::Item*> weights;  // but for experts
  std::vector<Layer> layers;
  bool misses = false;  // some experts are not fixed
  cuda::ExpertCache::Room room;
  Size stack_bytes = 0;  // of the working memory, for activations
  const cuda::Weights* lender = nullptr;
};

struct GpuOffer {
  Size memory = 0;
  Size chunk = 0;        // 0 to suit
  Size host_memory = 0;  // that is free; 0 for enough
  cuda::Rules rules{};
  // As MemoryRules'. Its dense matrices take no more room, and the host keeps all of its own.
  const cuda::Weights* lender = nullptr;
};

// For this rank's part of the model.
GpuShare share_with_gpu(const Transformer& model, const Placement& placement,
                        const GpuOffer& offer);

// Copies the weights that stay over, and lets the host's pages go. Fails if the share does not fit.
void load_gpu(const Transformer& model, const GpuShare& share, CudaBackend& gpu,
              const ProgressCallback& progress);

}  // namespace kogia
