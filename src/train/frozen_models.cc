#include "train/frozen_models.h"

namespace kogia {

FrozenModels::FrozenModels(const RunRecord& record, const FinetuneRecipe& recipe, int threads,
                           const ProgressCallback& progress) {
  const auto load = [&](std::optional<LoadedModel>& model, const std::filesystem::path& path,
                        const std::filesystem::path& adapter) {
    // `exact` keeps attention's rows in float32. The trainer's backend decides how to multiply.
    const ModelOptions options{
        .threads = threads, .precision = Precision::exact, .draft = 0, .adapter = adapter};
    fingerprint_ +=
        model.emplace(path, options, default_kernels(), progress, MemoryRules{}).fingerprint(path);
  };
  if (recipe.uses_lora() || recipe.needs_reference()) {
    load(start_, record.init, record.adapter);
    start_weights_.emplace(start_->model(), start_->source());
  }
  if (recipe.method == Method::distill) load(teacher_, record.teacher, {});
}

void FrozenModels::check() {
  if (start_) start_->check();
  if (teacher_) teacher_->check();
}

}  // namespace kogia
