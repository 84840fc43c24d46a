#pragma once

#include "ops/pass/pass.h"

namespace kogia {

// As attend_and_rotate, but each token of a block sees the whole block, and one window before it.
//
// With a cache, each segment is one block, and the window's rows lie before its own in `recent`.
// Without one, a segment is a whole number of blocks, and the window's rows are those of `context`.
Tensor attend_in_blocks(Pass& pass, Tensor queries, const Entries& recent, const CacheRows& context,
                        Size block, const Heads& heads, const RopeTable& table);

}  // namespace kogia
