// An indexer's heads meet its keys as attention's meet entries, so the same kernels serve.

#include <cmath>

#include "backend/cuda/attention/index_sizes.h"
#include "backend/cuda/stored_rows.h"
#include "backend/cuda/training/queries.h"

namespace kogia {
namespace {

// `keys` must outlast it.
cuda::QueryLaunch index_launch(CudaTrainBackend& gpu, const StepPlan& plan,
                               const Selection& indexer, const Entries& keys) {
  const float scale =
      1 / std::sqrt(static_cast<float>(indexer.weights.cols * indexer.queries.cols));
  cuda::QueryLaunch launch(gpu, plan, indexer.queries, {&keys, 1}, 1, 0, scale);
  launch.job.head_weights = cuda::activations(indexer.weights);
  launch.job.dhead_weights = cuda::gradient_of(indexer.weights);
  return launch;
}

void add_indexer_results(FloatView results, float share, Measurements& measured) {
  IndexerRecall& recall = measured.recall;
  for (Size t = 0; t < results.rows; ++t) {
    const float* const own = results.row(t);
    measured.indexer_loss += double{share} * own[cuda::kl_result];
    if (results.cols == 1) continue;
    recall.all += own[cuda::all_recall];
    recall.best += own[cuda::best_recall];
    recall.indexer += own[cuda::indexer_recall];
    recall.recent += own[cuda::recent_recall];
  }
}

}  // namespace

CudaBackend::KeyScorer CudaTrainBackend::key_scorer(const StepPlan& plan, const Selection& indexer,
                                                    Size /*most_unscored*/, bool /*lenient*/) {
  return
      [this, &plan, &indexer](Interval tokens, const cuda::IndexSizes& sizes,
                              const cuda::IndexScores& scores, const cuda::CandidateLists& within) {
        const Entries keys{indexer.keys};
        cuda::QueryLaunch all = index_launch(*this, plan, indexer, keys);
        all.job.sources[0].within = within;
        if (!within.lists.empty())
          all.job.sources[0].within.lists = cuda::view<std::int32_t>(indexer.candidates.lists);
        all.job.scores = scores;
        if (sizes.candidates == 0) all.job.scores.maxima = {};
        all.sum_heads(tokens, {reinterpret_cast<float*>(scores.all.data), scores.all.rows,
                               scores.all.cols, scores.all.stride});
      };
}

void CudaTrainBackend::indexer_loss(const AttentionJob& job, const Entries& source,
                                    const TrainContext& context) {
  if (job.out.rows == 0) return;
  const Scope scope(*this);
  const Selection& indexer = source.selection;
  const Size tokens = std::ssize(job.plan.tokens());
  const bool learns = indexer.queries.grad != nullptr;
  cuda::QueryLaunch attention(*this, job.plan, job.queries, {&source, 1}, job.heads.kv_heads, 0,
                              job.heads.scale);
  attention.job.log_sums = cuda::view(job.log_sums).data;
  const Entries keys{.keys = indexer.keys, .selection = indexer};
  cuda::QueryLaunch index = index_launch(*this, job.plan, indexer, keys);
  if (learns)
    index.start_sums(cuda::SumBoundJob{.head_weights = index.job.head_weights},
                     context.token_share);

  Size entries = 1;
  for (const Segment& segment : job.plan.segments())
    entries = std::max(entries, source.rows_at(segment.length() - 1));
  if (!indexer.chosen.empty()) entries = std::min(entries, indexer.chosen.cols);
  const Tensor results =
      tensor(tokens, !learns && indexer.chosen.empty() ? cuda::indexer_results : 1);
  const Size each = std::max<Size>(rules().most_scores / entries, 1);
  for (Size first = 0; first < tokens; first += each) {
    const Scope round(*this);
    const Size count = std::min(each, tokens - first);
    const FloatView mass = cuda::view(tensor(count, entries));
    const FloatView scores = cuda::view(tensor(count, entries));
    attention.sum_heads({first, first + count}, mass);
    index.sum_heads({first, first + count}, scores);
    launch(cuda::Kernel::indexer_loss, cuda::WarpRows(count).shape,
           cuda::IndexerLossJob{attention.job.sources[0],
                                cuda::row_places(job.plan.positions()) + first, mass, scores,
                                cuda::view(results.row_range(first, count)), context.token_share});
    if (learns) index.backward({first, first + count}, scores);
  }
  if (learns) index.add_sums(cuda::AddSumsJob{});
  report(results, [share = context.token_share, &measured = *context.measurements](Tensor all) {
    add_indexer_results(all.host(), share, measured);
  });
}

}  // namespace kogia
