#pragma once

#include "kogia/train.h"
#include "train/data/corpus.h"
#include "train/trainer.h"

namespace kogia {

bool has_indexer(const ModelConfig& config);

// An indexed model reads the set twice: with its indexer's choice, and with every entry.
Validation validate_on_text(Trainer& trainer, const ValidationSet& set,
                            const ProgressCallback& progress);

}  // namespace kogia
