#pragma once

// What bounds an inspection page: its layers and tokens, and the columns for each of those.

#include "io/config/model_config.h"
#include "kogia/inspect.h"

namespace kogia {

// Checks the lists that `wanted` has, and fills in those that it lacks.
Shown choose_shown(const ModelConfig& config, Size tokens, Shown wanted);

// For one source of attention, and for an indexer, whose choices all get columns of their own.
Size most_attention_columns(const ModelConfig& config);
Size most_index_columns(const ModelConfig& config);

// Cuts entries into at most `most` columns: one for each of the strongest, and one for each run
// between those. Column i is entries [edges[i], edges[i + 1]).
std::vector<Size> column_edges(std::span<const float> strengths, Size most);

}  // namespace kogia
