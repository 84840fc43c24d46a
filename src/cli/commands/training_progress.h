#pragma once

#include "cli/progress_line.h"
#include "kogia/train.h"

namespace kogia::cli {

// Shows a run's progress, and turns Ctrl-C into a stop that saves the steps done so far.
class TrainingProgress {
 public:
  // `describe` gives the notice for a step that has validated, or an empty one.
  using Describe = std::function<std::string(const TrainingStep&, std::int64_t steps)>;

  // Valid while this object lasts.
  TrainCallbacks callbacks(const Describe& describe);
  void notice(std::string_view message);

 private:
  DeferInterrupt defer_;
  ProgressLine line_;
  bool has_unsaved_steps_ = false;
};

}  // namespace kogia::cli
