#pragma once

// The options of a run, completed from its record if it resumes, and the text that they name.

#include "kogia/train.h"
#include "train/data/split.h"
#include "train/initial_model.h"
#include "train/recipe/recipe.h"
#include "train/run/run_folder.h"
#include "train/run/run_record.h"

namespace kogia {

struct Request {
  bool resumes = false;  // otherwise the record lacks its fingerprints and digest
  RunRecord record;
  Recipe recipe;
  bool sets_vocabulary = false;       // with --set
  std::optional<InitialModel> start;  // none once the run has its own weights
  DataSplit text;                     // for pre-training

  // For a new run whose steps follow from its data.
  void set_steps(Size steps, const TrainOptions& options);
};

// The result refers to its arguments.
SplitRequest split_request(const Request& request, const RunFolder& folder,
                           const TrainCallbacks& callbacks);

// --steps as an override. Fails if one of `overrides` says otherwise.
std::string steps_setting(Size steps, std::span<const std::string> overrides);

// Gives a new run the method of its options, or else of its recipe, or else SFT.
TrainOptions with_finetuning_method(TrainOptions options);

// Data of fewer bytes spares none for validation.
Size least_to_split(const TrainingRecipe& recipe);

// Gives --init, --teacher and --tokenizer their paths. That may take a long download, so it first
// checks the folder, the recipe's keys and the kinds of the data.
TrainOptions locate_models(TrainOptions options, const RunFolder& folder,
                           const TrainCallbacks& callbacks);

// `init_name` is --init as it was given.
Request read_request(const TrainOptions& options, const std::string& init_name,
                     const RunFolder& folder, const TrainCallbacks& callbacks);

// All ranks call this together. It fails unless they were asked for the same run.
void agree_on_options(Ranks& ranks, const TrainOptions& options);

// Fails unless a new run may write to the folder.
void check_may_write(const TrainOptions& options, const RunFolder& folder);

[[noreturn]] void refuse_resume(const RunFolder& folder, std::string_view difference);

}  // namespace kogia
