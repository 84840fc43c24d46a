#include <algorithm>
#include <optional>

#include "backend/cuda/attention/index_sizes.h"
#include "backend/cuda/row_chains.h"
#include "backend/cuda/stored_rows.h"

namespace kogia {
namespace cuda {
namespace {

// For keys in blocks, the queries are int8 too.
void quantize_queries(CudaBackend& gpu, Tensor queries, ScoreJob& job) {
  RowChain chain = chain_from(queries);
  chain.quantize = {{0, chain.width},
                    gpu.array<std::byte>(queries.rows * queries.cols),
                    gpu.array<float>(queries.rows),
                    job.keys.layout.hadamard};
  queue_chain(gpu, chain);
  job.codes = chain.quantize.codes;
  job.scales = chain.quantize.scales;
}

// The slices of all groups fill the GPU a whole number of times, at two blocks for a processor.
void score_keys(CudaBackend& gpu, ScoreJob job, const IndexSizes& sizes,
                std::span<const Place> tokens, const CandidateBlocks& candidates) {
  const Backend::Scope scope(gpu);
  const auto room = gpu.arena().array<TokenGroup>(std::ssize(tokens));
  Size count = 0;
  for (int t = 0; t < std::ssize(tokens); ++t) {
    if (count == 0 || room[count - 1].count == block_warps ||
        room[count - 1].place.segment != tokens[t].segment ||
        candidates.limits((tokens[t].index + 1) / job.keys.stride)) {
      room[count++] = {t, 0, {tokens[t].segment, tokens[t].index}};
    }
    ++room[count - 1].count;
  }
  const std::span<const TokenGroup> groups = room.first(count);
  Size all = 0;
  for (const TokenGroup& group : groups) {
    all += sizes.rounded(candidates.eligible((group.place.index + group.count) / job.keys.stride));
  }
  const Size at_once = 2 * gpu.processors();
  const Size blocks = std::min<Size>(divide_up(8 * count, at_once), 4) * at_once;
  const Size each = round_up(divide_up(all, std::max(blocks - count, at_once / 2)),
                             std::max(sizes.run_keys, Size{keys_of_tile}));
  if (each == 0) return;
  job.groups = gpu.put(groups);
  job.slices = as_int(divide_up(sizes.keys, each));
  job.slice_keys = as_int(each);
  if (job.codes == nullptr || job.keys.layout.width != index_width ||
      job.weights.cols > most_index_heads || job.keys.page_rows % strip_keys != 0 ||
      (candidates.use == Candidates::within && candidates.rows % fetched_keys != 0)) {
    return gpu.launch(Kernel::score_floats, {count * job.slices, full_block}, job);
  }
  const Size key_bytes = index_width + 4 + strips_in_flight * job.keys.row_bytes;
  gpu.launch(Kernel::score_int8,
             {count * job.slices, full_block,
              keys_of_tile * key_bytes + Size{4} * block_warps * scoring_floats},
             job);
}

// A token's best runs are shared out among enough blocks to fill the GPU, and to fit their scores
// in shared memory.
void choose_best(CudaBackend& gpu, ChooseJob job, const IndexSizes& sizes, Tensor chosen) {
  const Size cached = gpu.rules().slice_keys;
  const Size wanted = std::min(
      std::max(divide_up(gpu.processors(), chosen.rows), divide_up(sizes.candidates, cached)),
      divide_up(16 * sizes.candidates, cached));
  const Size slice_runs = divide_up(sizes.top_k, std::clamp<Size>(wanted, 1, most_threads));
  const Size slices = divide_up(sizes.top_k, slice_runs);
  const auto integers = [&](Size cols) {
    return view<std::int32_t>(gpu.tensor(chosen.rows, cols, Format::i32));
  };
  job.candidates = integers(sizes.candidates);
  job.counts = integers(slices);
  job.chosen = view<std::int32_t>(chosen);
  job.counters = gpu.counters();
  job.slice_runs = as_int(slice_runs);
  job.cached = as_int(cached);
  job.most_alone = as_int(sizes.step);
  const Size words =
      ranking_words + cached + most_threads + 1 + (sizes.candidates > 0 ? slice_runs : 0);
  gpu.launch(Kernel::choose, {chosen.rows * slices, most_threads, 4 * words}, job);
}

// `job` is that of the keys' own choice.
void find_candidates(CudaBackend& gpu, ChooseJob job, const IndexSizes& sizes, Size block_rows,
                     Tensor lists) {
  const IndexScores blocks = sizes.new_scores(gpu, lists.rows);
  gpu.launch(Kernel::score_blocks, cells(lists.rows, sizes.keys),
             BlockScoreJob{job.tokens, job.scores.all, blocks, job.stride, as_int(block_rows)});
  job.scores = blocks;
  job.scored_rows = as_int(block_rows);
  choose_best(gpu, job, sizes, lists);
}

}  // namespace
}  // namespace cuda

CudaBackend::KeyScorer CudaBackend::key_scorer(const StepPlan& plan, const Selection& indexer,
                                               Size most_unscored, bool lenient) {
  cuda::ScoreJob all{};
  all.keys = cuda::stored_rows(*this, indexer.keys);
  all.fault = lenient ? array<int>(1) : fault();
  all.most_unscored = cuda::as_int(most_unscored);
  if (in_blocks(indexer.keys.stream.format)) cuda::quantize_queries(*this, indexer.queries, all);
  return [this, all, &plan, &indexer](Interval tokens, const cuda::IndexSizes& sizes,
                                      const cuda::IndexScores& scores,
                                      const cuda::CandidateLists& within) {
    const Size heads = indexer.weights.cols;
    const Size count = tokens.end - tokens.begin;
    cuda::ScoreJob job = all;
    job.queries = cuda::view(indexer.queries.row_range(tokens.begin * heads, count * heads));
    job.weights = cuda::view(indexer.weights.row_range(tokens.begin, count));
    job.scores = scores;
    job.within = within;
    if (job.codes != nullptr) {
      job.codes += tokens.begin * heads * indexer.queries.cols;
      job.scales += tokens.begin * heads;
    }
    cuda::score_keys(*this, job, sizes, plan.tokens().subspan(tokens.begin, count),
                     indexer.candidates);
  };
}

// Empty if no token has a choice to make or candidates to find.
Tensor CudaBackend::select(const StepPlan& plan, const Selection& indexer, Size top_k,
                           bool lenient) {
  const CacheRows& keys = indexer.keys;
  const CandidateBlocks& candidates = indexer.candidates;
  const Size tokens = indexer.weights.rows;
  const Size heads = indexer.weights.cols;
  const Size width = indexer.queries.cols;
  Size most_seen = 0;
  Size most = 0;
  double all = 0;
  for (const Place token : plan.tokens()) {
    const Size seen = (token.index + 1) / keys.stream.stride;
    most_seen = std::max(most_seen, seen);
    most = std::max(most, candidates.eligible(seen));
    all += static_cast<double>(candidates.eligible(seen));
  }
  if (most <= top_k && !candidates.needs_list(most_seen)) return {};
  const auto timing =
      timed("select", {static_cast<double>(most * keys.row_bytes), 2 * all * heads * width});
  const Tensor chosen =
      indexer.chosen.empty() ? tensor(tokens, top_k, Format::i32) : indexer.chosen;
  const Scope scope(*this);
  const bool finds = candidates.finds(most_seen);
  const Size most_candidates = candidates.lists.cols * candidates.rows;
  const KeyScorer score =
      key_scorer(plan, indexer, finds ? std::min(top_k, most_candidates) : top_k, lenient);

  // Within candidates, the sizes stay the same as the newest block fills.
  const bool limits = candidates.limits(most_seen);
  const cuda::IndexSizes sizes(rules_, limits ? most_candidates : most, top_k);
  std::optional<cuda::IndexSizes> of_blocks;
  if (finds) of_blocks.emplace(rules_, divide_up(most, candidates.rows), candidates.lists.cols);
  const Size words = sizes.token_words() + (of_blocks ? of_blocks->token_words() : 0);
  Size each = std::clamp<Size>(rules_.most_scores / words, 1, most_counters);
  if (each > cuda::block_warps) each -= each % cuda::block_warps;
  for (Size first = 0; first < tokens; first += each) {
    const Size count = std::min(tokens - first, each);
    const Scope round(*this);
    const auto lists = [&] { return candidates.lists.row_range(first, count); };
    cuda::ChooseJob choice{};
    choice.tokens = cuda::row_places(plan.positions()) + first;
    choice.scores = sizes.new_scores(*this, count);
    choice.stride = cuda::as_int(keys.stream.stride);
    choice.scored_rows = 1;
    if (limits) {
      choice.within = {cuda::view<std::int32_t>(lists()), cuda::as_int(candidates.rows),
                       cuda::as_int(most_candidates)};
    }
    score({first, first + count}, sizes, choice.scores, choice.within);
    cuda::choose_best(*this, choice, sizes, chosen.row_range(first, count));
    if (of_blocks) cuda::find_candidates(*this, choice, *of_blocks, candidates.rows, lists());
  }
  return chosen;
}

}  // namespace kogia
