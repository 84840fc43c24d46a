#include <algorithm>
#include <vector>

#include "backend/cuda/row_chains.h"

namespace kogia {

// The stores of this pass's rows may be in the same launch. So those rows are read from the stores'
// inputs, and older ones without the page tables that the stores fill in.
void CudaBackend::compress(const CompressJob& job) {
  const CacheRows& values = job.values;
  const Size page_rows = values.page_rows;
  check_shapes("compress", values.stream.format == Format::f32 &&
                               job.gates.stream.format == Format::f32 &&
                               job.gates.page_rows == page_rows);
  const Size ratio = job.position_bias.rows;
  const Size slots = job.overlapped ? 2 * ratio : ratio;
  std::vector<cuda::PooledTokens> entries;
  entries.reserve(job.out.rows);
  std::vector<const float*> pages;
  for (const Place block : job.blocks.values) {
    const CacheRows::Pages& own = values.pages[block.segment];
    const Size start = (block.index + 1) * ratio - slots;
    const Size first = std::max<Size>(start, 0);
    const Size paged = std::ssize(pages) / 2 * page_rows + start - first / page_rows * page_rows;
    for (Size row = first; row < own.added.begin; row = round_up(row + 1, page_rows)) {
      for (const CacheRows* rows : {&values, &job.gates}) {
        pages.push_back(reinterpret_cast<const float*>(rows->page({block.segment, row})));
      }
    }
    entries.push_back({cuda::as_int(first - start), cuda::as_int(own.added.begin - start),
                       cuda::as_int(paged),
                       cuda::as_int(own.first_fresh + start - own.added.begin)});
  }
  cuda::RowChain chain = cuda::chain_between({}, job.out);
  chain.pool = {cuda::step_table(*this, std::span(entries)),
                cuda::step_table(*this, std::span(pages)),
                cuda::float_rows(cuda::view(values.fresh)),
                cuda::float_rows(cuda::view(job.gates.fresh)),
                cuda::float_rows(weights_.vector(job.position_bias)),
                cuda::as_int(page_rows),
                cuda::as_int(ratio),
                cuda::as_int(slots),
                cuda::as_int(values.fresh.rows)};
  cuda::queue_chain(*this, chain);
}

}  // namespace kogia
