#pragma once

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "support/support.h"

namespace kogia::test {

// Copies a golden model to "model" in `folder`, with its MTP module as one more shard.
inline std::filesystem::path copy_with_module(const std::string& name, TemporaryFolder& folder) {
  Json config = read_json(data_path("models") / name / "config.json");
  config["num_nextn_predict_layers"] = 1;
  std::filesystem::path path = folder.write("model/config.json", config.dump()).parent_path();
  for (const auto& entry : std::filesystem::directory_iterator(data_path("models") / name)) {
    if (entry.path().extension() != ".safetensors") continue;
    std::filesystem::copy(entry.path(), path / ("trunk-" + entry.path().filename().string()));
  }
  std::filesystem::copy(data_path("drafters") / name / "module.safetensors", path);
  return path;
}

}  // namespace kogia::test
