#include "ops/attention/attention.h"

#include <cmath>

#include "ops/elementwise.h"
#include "ops/matmul/matmul.h"
#include "ops/pass/observer.h"
#include "ops/rope.h"
#include "ops/store.h"

namespace kogia {
namespace {

void tell_observer(Pass& pass, const AttentionJob& job) {
  Backward& again = pass.backend().backward();
  for (const Size token : pass.observer()->watched()) {
    const Pass::Scope scope(pass);
    std::vector<Attended> sources;
    for (const Entries& source : job.entries) {
      Attended& told = sources.emplace_back();
      told.stride = source.keys.stream.stride;
      told.range = source.visible(job.plan.tokens()[token].index);
      told.weights = again.attention_weights(job, source, token);
      if (source.selection.chosen.empty()) continue;
      const Tensor chosen = pass.backend().to_host(source.selection.chosen.row_range(token, 1));
      told.chosen = std::span(chosen.host<std::int32_t>().data, told.range.end);
      if (source.selection.keys.empty()) continue;  // an earlier layer chose
      told.index_scores = again.index_scores(job.plan, source.selection, token);
    }
    const FloatView sinks = job.heads.sinks.host();
    const FloatView log_sums =
        pass.backend().to_host(job.log_sums.row_range(token * sinks.cols, sinks.cols)).host();
    std::vector<float> on_sinks(sinks.cols);
    for (Size head = 0; head < sinks.cols; ++head) {
      on_sinks[head] = std::exp(sinks.data[head] - log_sums.data[head]);
    }
    pass.observer()->attended(token, sources, on_sinks);
  }
}

void check_attention(Pass& pass, Tensor queries, std::initializer_list<Entries> entries,
                     const Heads& heads) {
  const Size tokens = std::ssize(pass.plan().tokens());
  for (const Entries& source : entries) {
    check_shapes("attend", source.keys.stream.width == heads.kv_heads * queries.cols &&
                               (tokens == 0 || queries.rows % (tokens * heads.kv_heads) == 0));
  }
}

}  // namespace

Tensor attend(Pass& pass, Tensor queries, std::initializer_list<Entries> entries,
              const Heads& heads) {
  check_attention(pass, queries, entries, heads);
  const auto kept = pass.arena().array<Entries>(std::ssize(entries));
  std::ranges::copy(entries, kept.begin());
  Tape* const tape = pass.tape();
  const bool keeps_sums = tape != nullptr || pass.observer() != nullptr;
  const AttentionJob job{pass.plan(),
                         queries,
                         kept,
                         heads,
                         pass.tensor(queries.rows, heads.value_width),
                         keeps_sums ? pass.backend().tensor(queries.rows, 1) : Tensor{}};
  pass.backend().attend(job);
  if (pass.observer() != nullptr) tell_observer(pass, job);
  if (tape == nullptr) return job.out;

  pass.record([job](Backward& backward) { backward.attend_backward(job); });
  const IndexerStage stage = tape->context().indexer;
  for (const Entries& source : kept) {
    if (stage == IndexerStage::off || stage == IndexerStage::fixed || source.selection.keys.empty())
      continue;
    tape->record_loss([tape, job, &source](Backward& backward) {
      backward.indexer_loss(job, source, tape->context());
    });
  }
  return job.out;
}

Tensor attend_and_rotate(Pass& pass, Tensor queries, std::initializer_list<Entries> entries,
                         const Heads& heads, const RopeTable& table) {
  if (pass.may_fuse()) {
    check_attention(pass, queries, entries, heads);
    const Tensor shape{.rows = queries.rows, .cols = heads.value_width};
    const auto fused =
        pass.backend().fused_attend({pass.plan(), queries, entries, heads, shape}, table);
    if (fused) return *fused;
  }
  return rotate_last(pass, attend(pass, queries, entries, heads), table);
}

// Absorbed, the keys' blocks go into the queries and the values' into the results, so that all
// heads read the stored rows. In training, every row is new and many queries read it, so it is
// cheaper to expand each once, into keys and values that are narrower than the latent. Heads that
// share an indexer's choice share its gathered rows only if they are absorbed.
Tensor attend_to_latents(Pass& pass, Tensor queries, const Entries& past, const HeadBlocks& key_up,
                         const HeadBlocks& value_up, float scale, bool is_indexed) {
  const Size rank = key_up.latent();
  // V3's are, 3.4 times. At twice, the saving only just pays for making each head's rows.
  const bool is_narrower = 3 * (queries.cols + value_up.rows) <= past.keys.stream.width + rank;
  if (pass.tape() == nullptr || has_cache(pass) || is_indexed || key_up.transposed ||
      !is_narrower) {
    const Tensor latents = attend_and_rotate(pass, absorb(pass, queries, key_up), {past},
                                             {.value_width = rank, .scale = scale});
    return matmul_heads(pass, latents, value_up);
  }
  const Tensor rows = repeat_rows(pass, past.keys.fresh, key_up.heads);
  const Tensor latents = rows.first_cols(rank);
  const Tensor keys =
      concat(pass, matmul_heads(pass, latents, key_up), rows.last_cols(rows.cols - rank));
  const auto of_all_heads = [&](Tensor x) {
    const Size width = key_up.heads * x.cols;
    return store(pass, {.width = width}, x.with_cols(width));
  };
  Entries expanded = past;
  expanded.keys = of_all_heads(keys);
  expanded.values = of_all_heads(matmul_heads(pass, latents, value_up));
  return attend(pass, queries, {expanded}, {key_up.heads, value_up.rows, scale});
}

}  // namespace kogia
