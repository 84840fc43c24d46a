#pragma once

#include <chrono>
#include <mutex>
#include <string>

#include "model/transformer.h"

namespace kogia {

// Finds out that a loaded model is damaged, before anything that it computed is used.
class DamageCheck {
 public:
  DamageCheck(const WeightSource& source, const Transformer& model);

  // As WeightSource's, but quick enough for every step. For the thread that runs the model.
  void check_files();

  // These two are for any thread.
  [[noreturn]] void refuse_nan(const Weight& weight);
  // Fails if a file has changed, or a weight has been refused.
  void check_all() const;

 private:
  using Clock = std::chrono::steady_clock;

  const WeightSource& source_;
  const Transformer& model_;
  Size reported_changes_ = 0;
  Clock::time_point next_look_;
  mutable std::mutex mutex_;
  std::string refusal_;
};

}  // namespace kogia
