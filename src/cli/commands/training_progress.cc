#include "cli/commands/training_progress.h"

#include <fmt/format.h>

#include "base/integers.h"
#include "cli/terminal.h"

namespace kogia::cli {

void TrainingProgress::notice(std::string_view message) {
  if (message.empty()) return;
  line_.show({});  // finished work, which clears the line
  say(message);
}

TrainCallbacks TrainingProgress::callbacks(const Describe& describe) {
  TrainCallbacks result;
  result.notice = [this](std::string_view message) { notice(message); };
  result.progress = [this](const Progress& progress) {
    if (!has_unsaved_steps_) throw_if_interrupted();
    line_.show(progress);
  };
  result.step = [this, describe](const TrainingStep& done, std::int64_t steps) {
    has_unsaved_steps_ = true;
    if (done.validation) notice(describe(done, steps));
    // Steps differ in their tokens, and only the last may look finished.
    const Size expected =
        std::max(done.tokens / done.step * steps, done.tokens + steps - done.step);
    const std::string share =
        done.arithmetic_share ? fmt::format(", {:.0f}% of the GPU", 100 * *done.arithmetic_share)
                              : "";
    line_.show({fmt::format("step {}, {} {:.3f}{}", done.step, done.reward ? "reward" : "loss",
                            done.reward.value_or(done.loss), share),
                Progress::Unit::tokens, done.tokens, done.step == steps ? done.tokens : expected});
    return !was_interrupted();
  };
  result.saved = [this](std::int64_t /*step*/) { has_unsaved_steps_ = false; };
  return result;
}

}  // namespace kogia::cli
