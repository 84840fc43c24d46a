#pragma once

#include <deque>
#include <set>

#include "io/adapter/peft_adapter.h"
#include "train/recipe/parameters.h"
#include "train/recipe/recipe.h"

namespace kogia {

// Gives the model frozen weights, and lists only their adapters' matrices as parameters.
class LoraParameters final : public Parameters {
 public:
  // `frozen` must outlast it. With a folder in `start`, that adapter is trained on, whatever its
  // ranks and targets.
  LoraParameters(const ModelConfig& config, std::uint64_t seed, WeightSource& frozen,
                 LoraRecipe recipe, const std::filesystem::path& start);

  Weight find(const WeightId& id, Size rows, Size cols) override;
  // Fails for a target that the model lacks.
  void check_all_used() const override;
  [[nodiscard]] std::span<const std::unique_ptr<MappedFile>> files() const override {
    return frozen_.files();
  }

  // adapter_model.safetensors, in float32.
  void write_model(const std::filesystem::path& folder, Format format,
                   const std::function<const float*(Size)>& fetch) const override;
  // adapter_config.json.
  [[nodiscard]] std::string settings_text(std::string_view base_name) const;

 private:
  bool is_target(const WeightId& id);
  std::optional<PeftAdapter::Matrices> first_values(const CheckpointMatrix& matrix);

  WeightSource& frozen_;
  LoraRecipe recipe_;
  std::optional<PeftAdapter> first_;
  std::set<std::string> met_;               // of the targets
  std::vector<CheckpointMatrix> matrices_;  // for each two parameters
  std::deque<LowRank> terms_;
  bool adapts_last_ = false;
};

}  // namespace kogia
