#pragma once

#include <filesystem>
#include <optional>

#include "io/open_model.h"
#include "model/transformer.h"

namespace kogia {

void check_planned_context(Size context);

// A model to count with, not to run: its weights have their stored formats, or where there are no
// files those that its config names.
class ModelShapes {
 public:
  // `path` is as for open_model, or a folder whose weights are yet to come.
  ModelShapes(const std::filesystem::path& path, Precision precision, bool with_drafter = false);

  [[nodiscard]] const Transformer& model() const { return *model_; }
  [[nodiscard]] bool from_config() const { return weights_->files().empty(); }

 private:
  std::unique_ptr<WeightSource> weights_;
  std::optional<Transformer> model_;
};

}  // namespace kogia
