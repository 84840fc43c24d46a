#pragma once

#include <filesystem>
#include <memory>

#include "io/config/model_config.h"
#include "io/header_file.h"
#include "io/weight_source.h"

namespace kogia {

struct StoredModel {
  ModelConfig config;
  std::unique_ptr<WeightSource> weights;  // null for a config alone
};

// `path` is a checkpoint folder, a GGUF model as for find_gguf, or a config file. Checks the
// headers, and reads no weights.
StoredModel open_model(const std::filesystem::path& path, Need need = Need::values);

}  // namespace kogia
