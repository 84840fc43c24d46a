#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "io/config/model_config.h"
#include "io/config/name_pattern.h"
#include "io/safetensors/tensor_names.h"

namespace kogia {

// Finds which of a config's storage rules applies to a matrix.
class StorageRules {
 public:
  explicit StorageRules(const ModelConfig& config);

  // Null if none does. A layer's experts all have the first one's.
  const StorageRule* find(WeightId id);

 private:
  [[nodiscard]] Size first_match(const std::string& module) const;

  std::vector<StorageRule> rules_;
  Layout layout_;
  Size layers_;
  // These give indices of rules.
  std::unordered_map<std::string, Size> names_;
  std::map<Size, NamePattern> expressions_;
  std::map<std::pair<Size, Role>, Size> found_;
};

}  // namespace kogia
