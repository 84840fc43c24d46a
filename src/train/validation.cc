#include "train/validation.h"

#include <cmath>
#include <numbers>

namespace kogia {

bool has_indexer(const ModelConfig& config) {
  return std::ranges::any_of(config.layers, &LayerConfig::indexed);
}

Validation validate_on_text(Trainer& trainer, const ValidationSet& set,
                            const ProgressCallback& progress) {
  const bool indexed = has_indexer(trainer.model().config());
  double nats = 0;
  double dense_nats = 0;
  IndexerRecall mass;
  trainer.in_parts(set.excerpts, progress, [&](std::span<const Excerpt> some) {
    const Measurements saved = trainer.measure(some);
    nats += saved.loss * static_cast<double>(saved.targets);
    if (indexed) {
      const Measurements dense = trainer.measure(some, {.indexer = IndexerStage::warm_up});
      dense_nats += dense.loss * static_cast<double>(dense.targets);
      mass.all += dense.recall.all;
      mass.best += dense.recall.best;
      mass.indexer += dense.recall.indexer;
      mass.recent += dense.recall.recent;
    }
  });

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
