#pragma once

// Which GPU a rank takes, how much of it, and whether device "auto" takes it at all.

#include "comm/ranks.h"
#include "kogia/model.h"
#include "runtime/loading/gpu_share.h"
#include "runtime/loading/residency.h"

namespace kogia {

// Opens this rank's GPU, which then stays open for its backend.
void open_own_gpu(const Ranks* ranks);
// What is wanted, or with 0 this rank's share of what is free. All ranks call it together.
Size own_gpu_memory(Ranks* ranks, cuda::CudaDevice& device, Size wanted);

// For an open GPU. The chunk is settled here, since its activations take room from the experts and
// the cache. All ranks call it together, and those that share a GPU divide what is free.
// `host_memory` is as GpuOffer's.
GpuShare plan_own_gpu(const Transformer& model, const Placement& placement,
                      const ModelOptions& options, const MemoryRules& memory, Size host_memory);

// Loads a share, with that many bytes of the host's memory for the cache that passes the GPU's.
using LoadGpu = std::function<CudaBackend&(const GpuShare& share, Size spill_bytes)>;

// All ranks call it together, and it is the CPU for all unless every GPU suits. The caller then
// undoes what `load` has done.
DeviceChoice choose_device(const Transformer& model, const Placement& placement, CpuBackend& cpu,
                           const ModelOptions& options, const MemoryRules& memory, Size host_memory,
                           const LoadGpu& load);

}  // namespace kogia
