#include "io/gguf/gguf_drafter.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/fail.h"
#include "io/gguf/gguf_config.h"
#include "io/gguf/gguf_paths.h"
#include "io/gguf/gguf_weights.h"
#include "io/safetensors/shards.h"

namespace kogia {
namespace {

class WeightsWithDrafter : public WeightSource {
 public:
  WeightsWithDrafter(std::unique_ptr<WeightSource> trunk, GgufParts parts,
                     const ModelConfig& config)
      : trunk_(std::move(trunk)),
        drafter_(std::move(parts), config),
        layers_(std::ssize(config.layers)) {}

  Weight find(const WeightId& id, Size rows, Size cols) override {
    using enum Role;
    if (id.layer < layers_) return trunk_->find(id, rows, cols);
    if (id.role == drafter_embedding || id.role == drafter_state) {
      return half_of(drafter_.find({drafter_joint, id.layer}, rows, 2 * cols),
                     id.role == drafter_state ? 1 : 0);
    }
    // The module's own have the names that the trunk's have in the trunk's file.
    const bool at_top =
        id.role == head_mix || id.role == head_mix_base || id.role == head_mix_scale;
    return drafter_.find(at_top ? WeightId{id.role} : id, rows, cols);
  }

  void check_all_used() const override { trunk_->check_all_used(); }
  [[nodiscard]] std::span<const std::unique_ptr<MappedFile>> files() const override {
    return trunk_->files();
  }
  void check_files() const override {
    trunk_->check_files();
    drafter_.check_files();
  }

 private:
  // A copy, since a view's rows must follow each other.
  Weight half_of(const Weight& joint, Size side) {
    Weight half{joint.format, joint.rows, joint.cols / 2};
    if (half.cols % facts(half.format).block_values != 0) fail("eh_proj's halves share a block");
    std::byte* const copy = halves_.emplace_back(half.bytes()).data();
    const Size bytes = half.row_bytes();
    for (Size row = 0; row < half.rows; ++row) {
      std::copy_n(joint.data + (2 * row + side) * bytes, bytes, copy + row * bytes);
    }
    half.data = copy;
    return half;
  }

  std::unique_ptr<WeightSource> trunk_;
  GgufWeights drafter_;
  Size layers_;
  std::vector<Memory> halves_;
};

}  // namespace

std::string add_gguf_drafter(const std::filesystem::path& path, StoredModel& model) {
  const auto gguf = find_gguf(path);
  if (!gguf || model.config.hyper.streams == 0) return {};
  std::string problem;
  const std::filesystem::path folder = std::filesystem::absolute(*gguf).parent_path();
  for (const std::string& name : names_ending(folder, ".gguf")) {
    if (!lower_ascii(name).starts_with("mtp-")) continue;
    try {
      GgufParts parts(folder / name);
      const ModelConfig config = read_gguf_config(parts);
      if (config.drafters.empty() || config.width != model.config.width ||
          config.layers.size() != model.config.layers.size()) {
        fail("{} is no drafter for this model", (folder / name).string());
      }
      model.config.drafters = config.drafters;
      model.weights = std::make_unique<WeightsWithDrafter>(std::move(model.weights),
                                                           std::move(parts), model.config);
      return {};
    } catch (const Error& error) {
      // The user did not name this file, which may be half downloaded or another model's.
      problem = error.what();
    }
  }
  return problem;
}

}  // namespace kogia
