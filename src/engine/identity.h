#pragma once

#include <filesystem>
#include <string>

#include "model/transformer.h"

namespace kogia {

// A SHA-256 of all that decides the bits of a model's cache, found without reading large files.
std::string model_identity(const std::filesystem::path& path, const WeightSource& weights,
                           const Transformer& model, const Device& device);

}  // namespace kogia
