// The host knows every length, so it cuts up the work, and hands the kernel its pieces as a table.

#include <algorithm>
#include <bit>

#include "backend/cuda/attention/cuts.h"
#include "backend/cuda/attention/layout.h"
#include "backend/cuda/matmul/products.h"
#include "backend/cuda/stored_rows.h"
#include "base/fail.h"

namespace kogia {
namespace cuda {
namespace {

// A pass's work in blocks of one kind, before it is cut.
struct AttentionWork {
  AttentionBlocks blocks;
  Size head_blocks;                    // for each piece
  std::vector<AttentionPiece> wholes;  // runs of tokens, each over all that it sees

  [[nodiscard]] Size tiles() const { return head_blocks * all_tiles(wholes); }
};

// Tokens share a piece only in long passes, and only if they have no lists of their own.
AttentionWork work_in(const AttentionBlocks& blocks, const AttentionJob& job, bool is_short) {
  const std::span<const Place> tokens = job.plan.tokens();
  const Size group = job.queries.rows / std::ssize(tokens) / job.heads.kv_heads;
  const bool apart = is_short || std::ranges::any_of(job.entries, [](const Entries& source) {
                       return !source.selection.chosen.empty();
                     });
  const Size each = apart ? 1 : std::max<Size>(blocks.queries() / group, 1);
  AttentionWork work{blocks, job.heads.kv_heads * divide_up(group, blocks.queries()), {}};
  for (Size end = 0; const Segment& segment : job.plan.segments()) {
    end += segment.length();
    for (Size t = end - segment.length(); t < end; t += each) {
      const Place place = tokens[t];
      AttentionPiece piece{};
      piece.first_token = as_int(t);
      piece.tokens = as_int(std::min(each, end - t));
      piece.place = {place.segment, place.index};
      for (Size s = 0; s < std::ssize(job.entries); ++s) {
        piece.begin[s] = as_int(job.entries[s].visible(place.index).begin);
        piece.end[s] = as_int(job.entries[s].visible(place.index + piece.tokens - 1).end);
      }
      work.wholes.push_back(piece);
    }
  }
  return work;
}

// Large blocks are taken where they are mostly full, and each processor gets several tiles.
AttentionWork choose_work(const CudaBackend& gpu, const AttentionJob& job, bool is_short) {
  AttentionWork small = work_in(small_blocks(job, gpu.is_exact()), job, is_short);
  if (is_short) return small;
  AttentionWork large = work_in(large_blocks(job, gpu.is_exact()), job, is_short);
  const Size tiles = large.tiles();
  const bool pays = 2 * small.tiles() > large.blocks.layout.bands * tiles;
  return std::move(pays && tiles >= 4 * gpu.processors() ? large : small);
}

// In a short pass, a token's cuts do not depend on the rest of the batch.
AttentionCuts cut_work(const CudaBackend& gpu, const AttentionWork& work, bool is_short) {
  const Size resident = std::min(attention_threads / work.blocks.threads(),
                                 gpu.device().facts().shared_bytes / work.blocks.layout.bytes);
  const BlockSlots slots{gpu.processors(), std::max<Size>(resident, 1), work.head_blocks};
  return is_short ? cut_alike(work.wholes, slots) : cut_by_share(work.wholes, slots);
}

AttentionResult result_of(CudaBackend& gpu, const AttentionJob& job, const RopeTable& table) {
  AttentionResult result{};
  result.data = job.out.data;
  result.cos = view(table.cos).data;
  result.sin = view(table.sin).data;
  result.sinks = gpu.weights().vector(job.heads.sinks).data;
  result.partial_pitch = as_int(partial_header + round_up(job.out.cols, partial_header));
  result.heads = as_int(job.out.rows / std::ssize(job.plan.tokens()));
  result.width = as_int(job.out.cols);
  result.pairs = as_int(table.cos.cols);
  result.cos_factor = table.scale;
  result.sin_factor = table.direction * table.scale;
  result.as_f16 = job.out.format == Format::f16;
  return result;
}

void launch_merge(CudaBackend& gpu, const AttentionResult& result, const AttentionCuts& cuts) {
  // With 16 lanes on the parts, two are left for neighbouring columns, which fill a sector.
  const auto runs = static_cast<unsigned>(divide_up(cuts.most_parts, merge_run));
  const int lanes = std::min(as_int(std::bit_ceil(runs)), warp_lanes / 2);
  const Size tokens = std::ssize(cuts.cut_tokens);
  const Size quads = divide_up(result.width, 4);
  gpu.launch(Kernel::merge,
             {divide_up(tokens * result.heads * quads * lanes, merge_threads), merge_threads},
             MergeJob{result, gpu.put<TokenParts>(cuts.cut_tokens), as_int(tokens),
                      Divisor(warp_lanes / lanes), Divisor(quads), Divisor(result.heads)});
}

void run_attention(CudaBackend& gpu, const AttentionJob& job, const RopeTable& table) {
  check_shapes("attend", std::ssize(job.entries) <= most_sources && job.out.stride == job.out.cols);
  if (job.out.cols > most_value_width) {
    fail("attention's values are {} wide, and on a GPU at most {}: use device 'cpu'", job.out.cols,
         most_value_width);
  }
  if (job.out.rows == 0) return;
  const Backend::Scope scope(gpu);
  const bool is_short = std::ssize(job.plan.tokens()) <= gpu.rules().gemv_limit;
  const AttentionWork work = choose_work(gpu, job, is_short);
  const AttentionCuts cuts = cut_work(gpu, work, is_short);

  AttendJob all{};
  for (Size s = 0; const Entries& source : job.entries) {
    const IndexView chosen = view<std::int32_t>(source.selection.chosen);
    all.sources[s++] = {stored_rows(gpu, source.keys), stored_rows(gpu, source.values), chosen.data,
                        as_int(chosen.cols), as_int(source.window)};
  }
  all.pieces = gpu.put<AttentionPiece>(cuts.pieces);
  all.queries = activations(job.queries);
  all.result = result_of(gpu, job, table);
  if (cuts.all_parts > 0) {
    all.result.partial =
        gpu.array<float>(Size{cuts.all_parts} * all.result.heads * all.result.partial_pitch);
  }
  all.layout = work.blocks.layout;
  all.group = as_int(all.result.heads / job.heads.kv_heads);
  all.piece_count = Divisor(std::ssize(cuts.pieces));
  all.piece_blocks = Divisor(work.head_blocks);
  all.group_blocks = Divisor(work.head_blocks / job.heads.kv_heads);
  all.block_heads = Divisor(std::min<Size>(all.group, work.blocks.queries()));
  all.scale = job.heads.scale;

  const auto timing = gpu.timed("attend");
  const Size blocks = cuts.piece_parts * std::ssize(cuts.pieces) * work.head_blocks;
  gpu.launch(work.blocks.kernel, {blocks, work.blocks.threads(), all.layout.bytes}, all);
  if (cuts.all_parts > 0) launch_merge(gpu, all.result, cuts);
}

}  // namespace
}  // namespace cuda

void CudaBackend::attend(const AttentionJob& job) { cuda::run_attention(*this, job, {}); }

// A thread holds two neighbouring columns of the result, so only those can be a pair.
std::optional<Tensor> CudaBackend::fused_attend(const AttentionJob& job, const RopeTable& table) {
  const Size tokens = std::ssize(job.plan.tokens());
  const bool rotates = table.width() > 0;
  if (!rules_.fuses || job.out.cols % 2 != 0 || (rotates && !table.interleaved))
    return std::nullopt;
  check_shapes("attend_and_rotate",
               !rotates || (table.width() <= job.out.cols && table.cos.rows == tokens));
  AttentionJob own = job;
  own.out = tensor(job.out.rows, job.out.cols,
                   tokens > rules_.gemv_limit && !is_exact() ? Format::f16 : Format::f32);
  cuda::run_attention(*this, own, table);
  return own.out;
}

}  // namespace kogia
