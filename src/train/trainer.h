#pragma once

// A model with its optimizer, and all that must be saved for them to go on.

#include <array>
#include <string_view>

#include "kogia/train.h"
#include "train/optimizers/schedule.h"
#include "train/training_ranks.h"

namespace kogia {

// Saved as its bytes.
struct TrainCounters {
  Size step = 0;
  Size tokens = 0;
  double seconds = 0;
  Size metrics_bytes = 0;
  std::array<char, 16> numerics{};
};

class Trainer {
 public:
  // The weights come from `start`, or from the record's seed if that is null. `ranks` is null for a
  // run in one process. The recipe must outlast it.
  Trainer(Ranks* ranks, const Recipe& recipe, const RunRecord& record, Checkpoint* start,
          int threads, const ProgressCallback& progress);

  // As Replica's.
  GpuFit fit(StepSize size, Size wanted_tokens);
  // Takes the next step, of which `updates` makes one or more.
  TrainingStep step(bool measures_layers, const std::function<void(TrainingStep&)>& updates);
  // Moves the weights once. A loss or gradient that is not finite is an Error.
  void update(std::span<const Excerpt> batch, TrainingStep& done);

  struct Measured {
    bool of_reference = false;  // the model that the run started from
    bool with_routes = false;
    std::optional<IndexerStage> indexer{};  // otherwise attention sees its choice
  };
  // With each token's loss, and without drafters.
  Measurements measure(std::span<const Excerpt> batch, const Measured& what);
  Measurements measure(std::span<const Excerpt> batch) {
    return measure(batch, {false, false, {}});
  }
  // Calls `work` for a few passes' worth at a time, and reports that as validating.
  void in_parts(std::span<const Excerpt> batch, const ProgressCallback& progress,
                const std::function<void(std::span<const Excerpt>)>& work);
  // The same Error if the next step, on `batch`, could not be taken.
  void check_finite(std::span<const Excerpt> batch);
  // The tokens that each expert has had since the last call.
  std::vector<std::vector<Size>> take_expert_load();

  // With the weights.
  StateBlocks state();

  TrainingRanks& training_ranks() { return training_ranks_; }
  TrainCounters& counters() { return counters_; }
  [[nodiscard]] const Replica& replica() const { return training_ranks_.own(); }
  [[nodiscard]] const Transformer& model() const { return replica().model(); }

 private:
  [[nodiscard]] StepSettings next_settings() const;
  void check_losses(const Measurements& measured) const;
  void count_load(const Measurements& measured, TrainingStep& done);
  [[noreturn]] void diverged(std::string_view what) const;

  const Recipe& recipe_;
  TrainingRanks training_ranks_;
  TrainCounters counters_;
  Size micro_tokens_;
  bool measures_layers_ = false;  // in this step
  std::vector<std::vector<Size>> expert_load_;
};

}  // namespace kogia
