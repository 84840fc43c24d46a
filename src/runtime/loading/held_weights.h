#pragma once

#include <set>

#include "io/config/config_weights.h"
#include "io/open_model.h"
#include "runtime/distributed/placement.h"

namespace kogia {

// A model's weights as one rank sees them: those of other ranks have shapes but no data, so nothing
// can read them. A model without files gets random ones.
class HeldWeights final : public WeightSource {
 public:
  HeldWeights(const ModelConfig& config, std::unique_ptr<WeightSource> stored,
              const Placement& placement);

  Weight find(const WeightId& id, Size rows, Size cols) override;
  void check_all_used() const override { all_->check_all_used(); }
  [[nodiscard]] std::span<const std::unique_ptr<MappedFile>> files() const override {
    return all_->files();
  }
  void check_files() const override { all_->check_files(); }

  // Where the weights found so far begin, whoever holds them, but for experts and drafters.
  [[nodiscard]] const std::set<const std::byte*>& landmarks() const { return landmarks_; }

 private:
  std::unique_ptr<WeightSource> all_;
  ConfigWeights shapes_;
  Placement placement_;
  Size layers_;
  std::set<const std::byte*> landmarks_;
};

}  // namespace kogia
