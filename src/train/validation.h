#pragma once

#include "kogia/train.h"
#include "train/data/corpus.h"
#include "train/training_ranks.h"

namespace kogia {

bool has_indexer(const ModelConfig& config);

// An indexed model reads the set twice: with its indexer's choice, and with every entry.
Validation validate(TrainingRanks& training_ranks, const ValidationSet& set, Size micro_tokens,
                    const ProgressCallback& progress);

}  // namespace kogia
