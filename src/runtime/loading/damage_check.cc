#include "runtime/loading/damage_check.h"

#include <algorithm>

#include "base/fail.h"
#include "io/safetensors/tensor_names.h"

namespace kogia {

DamageCheck::DamageCheck(const WeightSource& source, const Transformer& model)
    : source_(source), model_(model) {}

// A look at a file takes under a microsecond, so with this pause the looks take under a hundredth
// of the time. A step of a model with 160 shards is longer than their 16 ms, so none goes
// unchecked.
void DamageCheck::check_files() {
  constexpr std::chrono::microseconds pause_for_each_file(100);
  const Size reported = FileWatch::reported_changes();
  const Clock::time_point now = Clock::now();
  if (reported == reported_changes_ && now < next_look_) return;
  next_look_ = now;  // after a failure, every call looks
  source_.check_files();
  reported_changes_ = reported;
  next_look_ = now + pause_for_each_file * std::ssize(source_.files());
}

void DamageCheck::refuse_nan(const Weight& weight) {
  source_.check_files();  // which would be the cause
  const auto item =
      std::ranges::find(model_.registry().weights, weight.data,
                        [](const WeightRegistry::Item& one) { return one.weight.data; });
  const ModelConfig& config = model_.config();
  const std::lock_guard lock(mutex_);
  refusal_ = fmt::format("{} is not finite: it holds NaN, so the checkpoint is damaged",
                         tensor_name(released_layout(config), item->id, std::ssize(config.layers)));
  throw Error(refusal_);
}

void DamageCheck::check_all() const {
  source_.check_files();
  const std::lock_guard lock(mutex_);
  if (!refusal_.empty()) throw Error(refusal_);
}

}  // namespace kogia
