#pragma once

// Ways to add ids to one sequence, a chunk at a time. After an exception it holds the whole chunks
// read before.

#include "runtime/history.h"
#include "runtime/step.h"

namespace kogia {

// Gets a chunk's step, and the position of its first wanted token.
using ChunkCallback = std::function<void(Step& step, Size position)>;

// Writes the logits that follow the last id.
void predict(History& history, std::span<const TokenId> ids, const ProgressCallback& progress,
             std::span<float> logits);

// Gives the likeliest id after the last. Unless `whole_last_layer`, the last layer only stores
// the other tokens.
TokenId predict_id(History& history, std::span<const TokenId> ids, const ProgressCallback& progress,
                   bool whole_last_layer = false);

// Reads the ids a step each, as a reply that drew them would. For benchmarks.
void decode_given(History& history, std::span<const TokenId> ids, const ProgressCallback& progress);

// Hands over the logits that follow each id, a few rows at a time.
void predict_each(History& history, std::span<const TokenId> ids, const ProgressCallback& progress,
                  const Step::RowsCallback& logits_done);

// All tokens are wanted. The engine must have one rank.
void prefill_observed(History& history, std::span<const TokenId> ids, CarryObserver& observer,
                      const ProgressCallback& progress, const ChunkCallback& chunk_done);

// As Model's.
std::vector<float> score(Engine& engine, std::span<const TokenId> ids,
                         const ProgressCallback& progress);
std::vector<float> last_logits(Engine& engine, std::span<const TokenId> ids, Size last,
                               const ProgressCallback& progress);
std::vector<std::vector<float>> embed(Engine& engine, std::span<const TokenId> ids, Size layer,
                                      const ProgressCallback& progress);

}  // namespace kogia
