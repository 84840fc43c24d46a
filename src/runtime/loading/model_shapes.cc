#include "runtime/loading/model_shapes.h"

#include "base/fail.h"
#include "io/config/config_weights.h"
#include "io/gguf/gguf_paths.h"
#include "io/safetensors/shards.h"
#include "runtime/loading/drafter_check.h"

namespace kogia {

void check_planned_context(Size context) {
  constexpr Size longest = Size{1} << 31;
  if (context < 1 || context > longest)
    fail("context is {}, but must be from 1 to {}", context, longest);
}

ModelShapes::ModelShapes(const std::filesystem::path& path, Precision precision,
                         bool with_drafter) {
  const bool lacks_weights =
      std::filesystem::is_directory(path) && !has_shards(path) && !find_gguf(path);
  StoredModel stored = open_model(lacks_weights ? path / "config.json" : path, Need::shapes);
  if (with_drafter) keep_first_drafter(path, stored);
  weights_ =
      stored.weights ? std::move(stored.weights) : std::make_unique<ConfigWeights>(stored.config);
  model_.emplace(std::move(stored.config), *weights_, precision, with_drafter);
  weights_->check_all_used();
}

}  // namespace kogia
