#pragma once

// Parts the text to learn from and the text to measure on, before anything reads either.

#include <optional>

#include "train/data/documents.h"

namespace kogia {

struct SplitRequest {
  std::span<const std::filesystem::path> data;
  std::span<const std::filesystem::path> valid;
  DataListing listing;
  Columns columns{};
  Size least_bytes = 0;  // less text than this is too little to hold any out
  std::function<void(std::string_view)> notice = [](std::string_view /*message*/) {};
  ProgressCallback progress = ignore_progress;
};

struct SplitFiles {
  DataFiles training;
  std::optional<DataFiles> validation;  // `valid`, or else a data set's validation split
};

SplitFiles list_splits(const SplitRequest& request);

struct DataSplit {
  Documents training;
  std::optional<Documents> validation;
};

// Validation text is `valid`, or else a data set's validation split, or else the end of the data.
// Wherever it recurs in the data, as a document or as a passage of whole lines, it is left out.
DataSplit split_data(const SplitRequest& request);

}  // namespace kogia
