#pragma once

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "io/adapter/peft_names.h"
#include "io/safetensors/safetensors.h"

namespace kogia {

// A folder with a LoRA adapter, as PEFT writes it. It is read whole, so it may change afterwards.
class PeftAdapter {
 public:
  // In the order of the model's rows.
  struct Matrices {
    Size rank = 0;
    float scale = 1;
    std::vector<float> a{};  // [rank, cols]
    std::vector<float> b{};  // [rows, rank]
  };

  // A setting that changes the maths, and that kogia lacks, is an error that names it.
  PeftAdapter(const std::filesystem::path& folder, ModelConfig model);

  // None if it leaves that matrix as it is.
  std::optional<Matrices> find(const CheckpointMatrix& matrix);
  // Fails if find() has passed over a tensor.
  void check_all_used() const;

  [[nodiscard]] bool adapts_experts() const { return adapts_experts_; }
  [[nodiscard]] const nlohmann::ordered_json& settings() const { return settings_; }
  // A SHA-256 of its files.
  [[nodiscard]] const std::string& digest() const { return digest_; }

 private:
  struct Entry {
    std::string name;
    Weight weight;
    bool used = false;
  };
  struct Pair {
    Entry* a = nullptr;
    Entry* b = nullptr;
  };

  void check_settings() const;
  Pair pair_at(const std::string& module);
  [[nodiscard]] float scale_of(const std::string& module, Size rank) const;

  std::filesystem::path folder_;
  ModelConfig model_;
  nlohmann::ordered_json settings_;
  std::string bytes_;
  std::string digest_;
  std::map<std::string, Entry> entries_;  // by their bare names
  bool adapts_experts_ = false;
};

}  // namespace kogia
