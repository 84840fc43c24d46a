#include "io/open_model.h"

#include "io/checkpoint.h"
#include "io/config_file.h"

namespace kogia {

StoredModel open_model(const std::filesystem::path& path) {
  if (!std::filesystem::is_directory(path)) return {read_config(path), nullptr};
  StoredModel model{read_config(path / "config.json"), nullptr};
  model.weights = std::make_unique<Checkpoint>(path, model.config);
  return model;
}

}  // namespace kogia
