#pragma once

// How a block of an attention kernel is made up, for one shape of heads.

#include "backend/attention.h"
#include "backend/cuda/jobs/jobs.h"

namespace kogia::cuda {

struct AttentionBlocks {
  Kernel kernel;
  AttentionLayout layout;

  [[nodiscard]] Size threads() const { return Size{layout.bands} * layout.slices * warp_lanes; }
  [[nodiscard]] Size queries() const { return Size{layout.bands} * band_queries; }
};

// One band of queries, so that few tokens still make many blocks.
AttentionBlocks small_blocks(const AttentionJob& job, bool exact);
// Up to four bands, which share each tile of entries.
AttentionBlocks large_blocks(const AttentionJob& job, bool exact);

}  // namespace kogia::cuda
