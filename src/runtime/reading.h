#pragma once

// Ways to add ids to one sequence, a chunk at a time. After an exception it holds the whole chunks
// read before.

#include "runtime/history.h"

namespace kogia {

// Gets the wanted streams of a chunk, and the position of the first of them.
using StreamsCallback = std::function<void(Tensor streams, Size position)>;

// Writes the logits that follow the last id. Unless `whole_last_layer`, only that token goes
// through the last feed-forward network.
void predict(History& history, std::span<const TokenId> ids, const ProgressCallback& progress,
             std::span<float> logits, bool whole_last_layer = false);

// Hands over the logits that follow each id, a few rows at a time.
void predict_each(History& history, std::span<const TokenId> ids, const ProgressCallback& progress,
                  const Engine::RowsCallback& logits_done);

// Hands over every token's streams after the last layer. The engine must have one rank.
void read_observed(History& history, std::span<const TokenId> ids, Observer& observer,
                   const ProgressCallback& progress, const StreamsCallback& chunk_done);

}  // namespace kogia
