#include "io/adapter/adapted_weights.h"

#include <deque>

#include "base/fail.h"
#include "io/adapter/peft_adapter.h"

namespace kogia {
namespace {

class AdaptedWeights final : public WeightSource {
 public:
  AdaptedWeights(const std::filesystem::path& folder, StoredModel& model)
      : adapter(folder, model.config), config_(model.config), base_(std::move(model.weights)) {}

  Weight find(const WeightId& id, Size rows, Size cols) override {
    Weight weight = base_->find(id, rows, cols);
    if (rows == 0) return weight;
    const CheckpointMatrix matrix(id, rows, cols, config_);
    // GGUF's two parts of kv_b come one after the other, and share their matrices.
    if (id.role != Role::value_up) {
      last_ = nullptr;
      if (std::optional<PeftAdapter::Matrices> found = adapter.find(matrix)) {
        last_ = &values_.emplace_back(std::move(*found));
        for (float& value : last_->b) value *= last_->scale;
      }
    }
    if (last_ == nullptr) return weight;
    const auto of = [](const std::vector<float>& values, Size height) {
      return Weight{Format::f32, height, std::ssize(values) / height,
                    std::as_bytes(std::span(values)).data()};
    };
    weight.adapter = &terms_.emplace_back(
        matrix.low_rank(of(last_->a, last_->rank), of(last_->b, matrix.rows), 1));
    return weight;
  }

  void check_all_used() const override {
    base_->check_all_used();
    adapter.check_all_used();
  }
  [[nodiscard]] std::span<const std::unique_ptr<MappedFile>> files() const override {
    return base_->files();
  }
  void check_files() const override { base_->check_files(); }

  PeftAdapter adapter;

 private:
  ModelConfig config_;
  std::unique_ptr<WeightSource> base_;
  std::deque<PeftAdapter::Matrices> values_;
  PeftAdapter::Matrices* last_ = nullptr;
  std::deque<LowRank> terms_;
};

}  // namespace

AppliedAdapter apply_adapter(const std::filesystem::path& folder, StoredModel& model) {
  if (!model.weights) fail("an adapter needs a model with weights, and not a config alone");
  auto adapted = std::make_unique<AdaptedWeights>(folder, model);
  AppliedAdapter applied{adapted->adapter.digest(), adapted->adapter.adapts_experts()};
  model.weights = std::move(adapted);
  return applied;
}

}  // namespace kogia
