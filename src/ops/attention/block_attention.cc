#include "ops/attention/block_attention.h"

#include "ops/attention/attention.h"
#include "ops/store.h"

namespace kogia {

Tensor attend_in_blocks(Pass& pass, Tensor queries, const Entries& recent, const CacheRows& context,
                        Size block, const Heads& heads, const RopeTable& table) {
  const std::span<const Segment> segments = pass.plan().segments();
  for (const Segment& segment : segments) {
    check_shapes("attend_in_blocks", segment.cache != nullptr ? segment.length() == block
                                                              : segment.length() % block == 0);
  }
  if (!has_cache(pass)) {
    const Entries before{.keys = context, .window = recent.window, .block = block};
    const Entries own{.keys = recent.keys, .window = block, .block = block, .lead = block};
    return attend_and_rotate(pass, queries, {before, own}, heads, table);
  }
  // The queries have their RoPE already, so each may pose as its block's last token.
  const auto lasts = pass.arena().array<Segment>(std::ssize(segments) * block);
  for (Size i = 0; i < std::ssize(lasts); ++i)
    lasts[i] = segments[i / block].part({block - 1, block});
  Pass at_ends(pass, lasts, nullptr);
  const Entries all{stored_rows(at_ends, recent.keys.stream, {}), recent.window + block};
  return attend_and_rotate(at_ends, queries, {all}, heads, table);
}

}  // namespace kogia
