#pragma once

#include "data/corpus.h"
#include "kogia/train.h"
#include "model/objective.h"

namespace kogia {

bool has_indexer(const ModelConfig& config);

// An indexed model reads the set twice: with its indexer's choice, and with every entry.
Validation validate(Device& device, const Transformer& model, const ValidationSet& set,
                    Size micro_tokens, const ProgressCallback& progress);

}  // namespace kogia
