#pragma once

#include "train/data/split.h"

namespace kogia {

// The data of a run whose record has format 1, chosen as it was then, so that the run can go on.
// Without validation files, such a run holds out the end of its tokens.
DataSplit first_format_data(const SplitRequest& request);

}  // namespace kogia
