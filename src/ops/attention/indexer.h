#pragma once

#include "ops/pass/carry.h"

namespace kogia {

// How an indexer works with those of other layers.
struct IndexSharing {
  Carry* carry = nullptr;  // gets the choice and the candidates, if it has room for them
  Candidates candidates = Candidates::none;
  Size candidate_block = 0;
};

// The lightning indexer's choice: for each token, the `top_k` visible rows with the highest
// Σₕ weightₕ · relu(queryₕ · key), in rising order of index. Ties go to the lower index. A token
// that has fewer rows to choose from gets them all, and the rest of its list is unset.
//
// One that finds candidates also lists the block of the newest row, and the blocks whose best rows
// score highest. One that chooses within them reads no other key.
Selection select(Pass& pass, Tensor queries, Tensor weights, const CacheRows& keys, Size top_k,
                 const IndexSharing& sharing = {});

// The choice that the last indexer has left in the carry. `sharing` is that indexer's.
Selection same_selection(Pass& pass, const CacheStream& entries, const IndexSharing& sharing);

}  // namespace kogia
