#pragma once

#include <filesystem>
#include <string>

#include "backend/cuda/cuda_backend.h"
#include "model/transformer.h"
#include "runtime/loading/held_weights.h"

namespace kogia {

// A SHA-256 of all that decides the bits of a model's cache, but for its weights.
std::string model_identity(const std::filesystem::path& path, const Transformer& model,
                           const CpuBackend& cpu, const CudaBackend* gpu);

// That of some layers in a pipeline of that many stages.
std::string stage_identity(const std::string& identity, int stages, Interval layers);

// A SHA-256 that is the same for all copies of a model. Of large files it reads samples, and the
// start of each weight but the experts.
std::string model_fingerprint(const std::filesystem::path& path, const HeldWeights& weights,
                              const ModelConfig& config);

}  // namespace kogia
