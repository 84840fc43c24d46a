#include "train/validation.h"

#include <cmath>
#include <numbers>

namespace kogia {

bool has_indexer(const ModelConfig& config) {
  return std::ranges::any_of(config.layers, &LayerConfig::indexed);
}

Validation validate(TrainingRanks& training_ranks, const ValidationSet& set, Size micro_tokens,
                    const ProgressCallback& progress) {
  const bool indexed = has_indexer(training_ranks.own().model().config());
  double nats = 0;
  double dense_nats = 0;
  IndexerRecall mass;
  Size done = 0;
  for (std::span<const Excerpt> rest = set.excerpts; !rest.empty();) {
    progress({"validating", Progress::Unit::tokens, done, set.targets});
    std::size_t count = 0;
    for (const Size end = done + 4 * micro_tokens * training_ranks.size();
         count < rest.size() && done < end; ++count) {
      done += rest[count].inputs;
    }
    const auto measure = [&](IndexerStage stage) {
      return training_ranks.evaluate(rest.first(count),
                                     {.indexer = stage, .micro_tokens = micro_tokens});
    };
    const Measurements saved = measure(IndexerStage::sparse);
    nats += saved.loss * static_cast<double>(saved.targets);
    if (indexed) {
      const Measurements dense = measure(IndexerStage::warm_up);
      dense_nats += dense.loss * static_cast<double>(dense.targets);
      mass.all += dense.recall.all;
      mass.best += dense.recall.best;
      mass.indexer += dense.recall.indexer;
      mass.recent += dense.recall.recent;
    }
    rest = rest.subspan(count);
  }
  progress({"validating", Progress::Unit::tokens, set.targets, set.targets});

  Validation result;
  result.tokens = set.targets;
  result.loss = nats / static_cast<double>(set.targets);
  result.perplexity = std::exp(result.loss);
  result.bits_per_byte = nats / std::numbers::ln2 / static_cast<double>(set.text_bytes);
  if (indexed) result.dense_loss = dense_nats / static_cast<double>(set.targets);
  if (mass.all > 0) {
    result.recall = {mass.best / mass.all, mass.indexer / mass.all, mass.recent / mass.all};
  }
  return result;
}

}  // namespace kogia
