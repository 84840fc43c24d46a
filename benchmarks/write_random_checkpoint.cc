// Writes a checkpoint with random weights in the formats that a config names, to measure a model
// that is opened from disk as a real one is.

#include <fmt/format.h>

#include "base/fail.h"
#include "io/config/config_file.h"
#include "io/random_weights.h"
#include "io/safetensors/safetensors_writer.h"
#include "model/transformer.h"

namespace kogia {
namespace {

class Recorder : public RandomWeights {
 public:
  explicit Recorder(const ModelConfig& config)
      : RandomWeights(config, 1), layout_(released_layout(config)) {}

  Weight find(const WeightId& id, Size rows, Size cols) override {
    const Weight weight = RandomWeights::find(id, rows, cols);
    std::ranges::copy(stored_tensors(layout_, id, weight, rows == 0), std::back_inserter(tensors_));
    return weight;
  }

  [[nodiscard]] std::span<const StoredTensor> tensors() const { return tensors_; }

 private:
  Layout layout_;
  std::vector<StoredTensor> tensors_;
};

void write_random_checkpoint(const std::filesystem::path& config_file,
                             const std::filesystem::path& folder) {
  const ModelConfig config = read_config(config_file);
  if (!std::filesystem::create_directories(folder)) fail("{} exists already", folder.string());
  Recorder weights(config);
  const Transformer model(config, weights, Precision::fast);
  write_safetensors(folder / "model.safetensors", weights.tensors());
  std::filesystem::copy(config_file, folder / "config.json");
}

}  // namespace
}  // namespace kogia

int main(int count, char** arguments) {
  try {
    if (count != 3) kogia::fail("usage: write_random_checkpoint CONFIG.json NEW_FOLDER");
    kogia::write_random_checkpoint(arguments[1], arguments[2]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
