#pragma once

// Cuts attention's pieces along their entries, so that all of the GPU's processors have work.

#include <span>
#include <vector>

#include "backend/cuda/jobs/jobs.h"

namespace kogia::cuda {

// Sizes are rounded up, so that the launches seldom change from step to step.
struct AttentionCuts {
  std::vector<AttentionPiece> pieces;
  std::vector<TokenParts> cut_tokens;
  Size piece_parts = 1;  // that are launched for each row of `pieces`
  int all_parts = 0;
  int most_parts = 0;  // of one token
};

// The GPU, as one attention kernel fills it.
struct BlockSlots {
  Size processors;
  Size resident;     // blocks that run on one at once
  Size head_blocks;  // that each piece takes
};

Size all_tiles(std::span<const AttentionPiece> pieces);

// Each piece is cut as if it were alone, into enough parts for all processors. It stays one row of
// the table, and the same parts of all pieces run together.
AttentionCuts cut_alike(std::span<const AttentionPiece> wholes, const BlockSlots& slots);
// Each piece gets its share of the slots, by its entries, and with under two it stays uncut. Each
// part is a row. The longest come first, and equal ones keep their order, since neighbours read the
// same entries.
AttentionCuts cut_by_share(std::span<const AttentionPiece> wholes, const BlockSlots& slots);

}  // namespace kogia::cuda
