#pragma once

#include "io/config/model_config.h"
#include "io/gguf/gguf_parts.h"
#include "io/weight_source.h"

namespace kogia {

// A GGUF model's weights, as views into its mapped files.
class GgufWeights : public WeightSource {
 public:
  GgufWeights(GgufParts parts, ModelConfig config);

  // A hash router's table is read here, to check that it names only experts that exist.
  Weight find(const WeightId& id, Size rows, Size cols) override;

  // Drafters, other towers, empty tensors, the form of kv_b that is not in use and the indexers of
  // layers that share a choice do not count.
  void check_all_used() const override;

  [[nodiscard]] std::span<const std::unique_ptr<MappedFile>> files() const override {
    return parts_.files;
  }

 private:
  using Entry = GgufParts::Entry;

  Weight part_of_fused_attention(const WeightId& id, Size rows, Size cols);
  Weight joined_table(Size layer, Size rows, Size cols);
  [[noreturn]] void refuse_missing(const WeightId& id) const;
  const Entry* use(const std::vector<std::string>& spellings);
  void check_format(const Entry& entry, Role role) const;
  void check_shape(const Entry& entry, const WeightId& id, Size rows, Size cols) const;
  [[nodiscard]] bool is_spare(const Entry& entry) const;

  GgufParts parts_;
  ModelConfig config_;
  std::vector<float> ones_;
};

}  // namespace kogia
