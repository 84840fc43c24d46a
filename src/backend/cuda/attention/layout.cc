#include "backend/cuda/attention/layout.h"

#include <algorithm>
#include <bit>

#include "backend/cuda/cuda_backend.h"

namespace kogia::cuda {
namespace {

TileFill tile_fill(const AttentionJob& job, bool exact) {
  const auto all_rows = [&](const auto& holds) {
    return std::ranges::all_of(job.entries, [&](const Entries& source) {
      return holds(source.keys.stream) && (source.values.empty() || holds(source.values.stream));
    });
  };
  const auto is_f16 = [](const CacheStream& stream) {
    return stream.format == Format::f16 && stream.int8_width == 0;
  };
  // A staged row starts up to 14 bytes in, or in NVFP4 15, and is read a word past its end.
  const auto unpacks = [](const CacheStream& stream) {
    if (stream.format == Format::nvfp4) return stream.row_bytes() + 19 <= staged_pitch;
    return stream.format == Format::f16 && stream.int8_width % 8 == 0 &&
           stream.int8_width <= most_value_width && stream.row_bytes() + 18 <= staged_pitch;
  };
  const Tensor queries = job.queries;
  const bool is_aligned = queries.cols % 8 == 0 && queries.stride % 2 == 0 &&
                          reinterpret_cast<std::uintptr_t>(queries.data) % 8 == 0;
  if (exact || !is_aligned) return TileFill::floats;
  if (all_rows(is_f16) && job.out.cols % 8 == 0) return TileFill::copied;
  const bool has_one_row = job.heads.kv_heads == 1 && job.entries[0].values.empty();
  return has_one_row && all_rows(unpacks) ? TileFill::unpacked : TileFill::floats;
}

int narrow_slices(const AttentionJob& job) {
  const Size slices = std::max(divide_up(job.out.cols, narrow_slice),
                               divide_up(job.queries.cols, narrow_slice + narrow_slice / 8));
  return static_cast<int>(std::bit_ceil(static_cast<std::size_t>(slices)));
}

AttentionBlocks narrow_blocks(const AttentionJob& job, bool exact, int bands) {
  const Size values = job.entries[0].values.empty() ? 0 : job.out.cols;
  const AttentionShape shape{bands, narrow_slices(job), narrow_slice, as_int(job.queries.cols),
                             as_int(values)};
  const TileFill fill = tile_fill(job, exact);
  return {fill == TileFill::floats ? Kernel::attend_floats : Kernel::attend_narrow, {shape, fill}};
}

}  // namespace

AttentionBlocks small_blocks(const AttentionJob& job, bool exact) {
  return narrow_blocks(job, exact, 1);
}

AttentionBlocks large_blocks(const AttentionJob& job, bool exact) {
  if (tile_fill(job, exact) == TileFill::unpacked && job.out.cols == 2 * wide_slice &&
      (job.queries.cols == job.out.cols || job.queries.cols == wide_keys)) {
    return {Kernel::attend_wide, wide_layout};
  }
  for (const int bands : {4, 2}) {
    const AttentionBlocks blocks = narrow_blocks(job, exact, bands);
    if (blocks.threads() <= full_block && blocks.layout.bytes <= least_shared_bytes) return blocks;
  }
  return small_blocks(job, exact);
}

}  // namespace kogia::cuda
