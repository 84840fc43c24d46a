#include "io/gguf/gguf_drafter.h"

#include <algorithm>

#include "base/fail.h"
#include "io/config/config_limits.h"
#include "io/gguf/gguf_config.h"
#include "io/gguf/gguf_names.h"
#include "io/gguf/gguf_paths.h"
#include "io/gguf/gguf_weights.h"
#include "io/safetensors/shards.h"

namespace kogia {
namespace {

class WeightsWithDrafter : public WeightSource {
 public:
  // `own` describes the drafter's file, and `layers` are the model's.
  WeightsWithDrafter(std::unique_ptr<WeightSource> trunk, Size layers, GgufParts parts,
                     const ModelConfig& own)
      : trunk_(std::move(trunk)),
        drafter_(std::move(parts), own),
        layers_(layers),
        is_dspark_(own.dspark.block > 0) {}

  Weight find(const WeightId& id, Size rows, Size cols) override {
    using enum Role;
    if (id.layer < layers_) return trunk_->find(id, rows, cols);
    if (is_dspark_) return drafter_.find(in_dflash_file(id, layers_), rows, cols);
    if (id.role == drafter_embedding || id.role == drafter_state) {
      return half_of(drafter_.find({drafter_joint, id.layer}, rows, 2 * cols),
                     id.role == drafter_state ? 1 : 0);
    }
    // The module's own have the names that the trunk's have in the trunk's file.
    return drafter_.find(is_head_mixer(id.role) ? WeightId{id.role} : id, rows, cols);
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
  bool is_dspark_;
  std::vector<Memory> halves_;
};

bool fits_as_mtp(const ModelConfig& own, const ModelConfig& model) {
  return !own.drafters.empty() && own.width == model.width &&
         own.layers.size() == model.layers.size();
}

// The stages run with the model's settings, but for their routers and windows.
bool fits_as_dspark(const ModelConfig& own, const ModelConfig& model) {
  return own.width == model.width && own.vocabulary == model.vocabulary &&
         own.norm_epsilon == model.norm_epsilon && own.attention == model.attention &&
         own.feed_forward == model.feed_forward && own.hyper == model.hyper &&
         std::ssize(own.layers) <= most_drafters &&
         own.dspark.taps.back() <= std::ssize(model.layers);
}

void add_drafter_file(const std::filesystem::path& file, StoredModel& model) {
  GgufParts parts(file);
  const ModelConfig own = read_gguf_config(parts);
  ModelConfig& config = model.config;
  const bool dspark = own.dspark.block > 0;
  if (!(dspark ? fits_as_dspark : fits_as_mtp)(own, config)) {
    fail("{} is no drafter for this model", file.string());
  }
  config.drafters = dspark ? own.layers : own.drafters;
  config.dspark = own.dspark;
  model.weights = std::make_unique<WeightsWithDrafter>(
      std::move(model.weights), std::ssize(config.layers), std::move(parts), own);
}

// Those named for the model come first.
std::vector<std::filesystem::path> drafter_files(const std::filesystem::path& model) {
  std::vector<std::filesystem::path> files;
  for (const std::filesystem::path& folder : gguf_drafter_folders(model)) {
    for (const std::string& name : names_ending(folder, ".gguf")) {
      if (names_gguf_drafter(name) && first_gguf_part(name) == name) files.push_back(folder / name);
    }
  }
  const std::string own(gguf_stem(model.filename().string()));
  std::stable_partition(files.begin(), files.end(), [&](const std::filesystem::path& file) {
    const std::string name = file.filename();
    return gguf_stem(name).substr(name.find('-') + 1) == own;
  });
  return files;
}

}  // namespace

bool describes_known_drafter(const GgufMetadata& metadata) {
  return metadata.contains("deepseek4.block_count") ||
         metadata.contains("dflash.hyper_connection.count");
}

std::string add_gguf_drafter(const std::filesystem::path& path, StoredModel& model) {
  const auto gguf = find_gguf(path);
  if (!gguf || model.config.hyper.streams == 0) return {};
  std::string problem;
  for (const std::filesystem::path& file : drafter_files(std::filesystem::absolute(*gguf))) {
    try {
      add_drafter_file(file, model);
      return {};
    } catch (const Error& error) {
      // The user did not name this file, which may be half downloaded or another model's.
      problem = error.what();
    }
  }
  return problem;
}

}  // namespace kogia
