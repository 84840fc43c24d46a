#include "engine/model_shapes.h"

#include "io/checkpoint.h"
#include "io/config_weights.h"
#include "io/gguf_paths.h"

namespace kogia {

ModelShapes::ModelShapes(const std::filesystem::path& path, Precision precision) {
  const bool lacks_weights =
      std::filesystem::is_directory(path) && !Checkpoint::has_weights(path) && !find_gguf(path);
  StoredModel stored = open_model(lacks_weights ? path / "config.json" : path);
  weights_ =
      stored.weights ? std::move(stored.weights) : std::make_unique<ConfigWeights>(stored.config);
  model_.emplace(std::move(stored.config), *weights_, precision);
  weights_->check_all_used();
}

}  // namespace kogia
