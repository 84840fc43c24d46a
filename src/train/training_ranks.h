#pragma once

// The ranks of a run. Rank 0 reads and writes all files and makes all decisions. The others carry
// out its commands, and have from it all that they know but the frozen models.

#include <filesystem>

#include "train/replica.h"
#include "train/run/state_file.h"

namespace kogia {

// Rank 0's side. It has Replica's calls, which it makes on every rank.
class TrainingRanks {
 public:
  TrainingRanks(Ranks* ranks, const RunRecord& record, const OptimizerRecipe& settings,
                Checkpoint* start, int threads, const ProgressCallback& progress);
  TrainingRanks(const TrainingRanks&) = delete;
  TrainingRanks& operator=(const TrainingRanks&) = delete;
  ~TrainingRanks();

  [[nodiscard]] int size() const;
  [[nodiscard]] const Replica& own() const { return own_; }
  [[nodiscard]] Replica& own() { return own_; }

  GpuFit fit(const Objective& objective, StepSize size, Size wanted_tokens);
  StepOutcome step(std::span<const Excerpt> batch, const Objective& objective,
                   const OptimizerUpdate& update);
  Measurements evaluate(std::span<const Excerpt> batch, const Objective& objective,
                        bool of_reference = false);
  const Parameter* first_non_finite(bool gradients);

  // What other ranks hold passes through this one, a block at a time.

  StateBlocks weights();
  // With the weights.
  StateBlocks state();
  void write_model(const std::filesystem::path& folder, Format format);

 private:
  void scatter_first_weights();
  StateBlocks first_blocks(Size count);
  // Valid until the next call.
  std::span<const std::byte> fetch(Size block);
  void store(Size block, std::span<const std::byte> bytes);

  Ranks* ranks_;
  Replica own_;
  std::vector<std::byte> fetched_;
  Size unconfirmed_ = 0;  // bytes stored since the last receipts
};

// The other ranks' side. It returns when the run is over.
void run_training_worker(Ranks& ranks, int threads);

}  // namespace kogia
