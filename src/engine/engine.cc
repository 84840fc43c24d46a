#include "engine/engine.h"

#include <cmath>

#include "base/fail.h"
#include "engine/identity.h"
#include "io/gguf_drafter.h"
#include "io/open_model.h"
#include "io/random_weights.h"
#include "kogia/cache.h"
#include "ops/loss.h"

namespace kogia {
namespace {

constexpr int most_threads = 1024;
constexpr Size longest_draft = 64;
constexpr Size longest_chunk = 1 << 20;

const ModelOptions& checked(const ModelOptions& options) {
  if (options.device != "cpu")
    fail("there is no device '{}': this build has 'cpu'", options.device);
  if (options.threads < 0 || options.threads > most_threads) {
    fail("threads is {}, but must be from 1 to {}, or 0 for all cores", options.threads,
         most_threads);
  }
  if (options.chunk < 0 || options.chunk > longest_chunk) {
    fail("chunk is {}, but must be from 1 to {}, or 0 for the default", options.chunk,
         longest_chunk);
  }
  if (options.snapshot_interval < 1 || options.snapshot_interval > longest_chunk ||
      options.snapshot_interval % tokens_per_block != 0) {
    fail("snapshot_interval is {}, but must be a multiple of {} up to {}",
         options.snapshot_interval, tokens_per_block, longest_chunk);
  }
  if (options.draft < 0 || options.draft > longest_draft) {
    fail("draft is {}, but must be from 0 to {}", options.draft, longest_draft);
  }
  if (options.cache_limit < 0)
    fail("cache_limit is {}, but cannot be negative", options.cache_limit);
  return options;
}

}  // namespace

Size default_chunk(const ModelConfig& config, bool streams_experts, Size spare_memory) {
  constexpr Size tokens_per_expert = 96;  // enough to hide the time that reading it takes
  const AttentionConfig& attention = config.attention;
  const RouterConfig& router = config.router;
  // About the most activations that a token has at once.
  const Size token_bytes =
      4 * (3 * attention.heads * (attention.head_width + attention.latent_rank) +
           2 * (config.hyper.streams + 1) * config.width +
           2 * router.chosen * (config.width + config.feed_forward.expert_width));
  Size chunk = 512;
  while (chunk < 4096 && 2 * chunk * token_bytes <= spare_memory / 4 &&
         (streams_experts || chunk * router.chosen < tokens_per_expert * router.experts)) {
    chunk *= 2;
  }
  return chunk;
}

Engine::Engine(const std::filesystem::path& path, const ModelOptions& options,
               const Kernels& kernels, const ProgressCallback& progress, const MemoryRules& memory)
    : options_(checked(options)),
      device_(kernels, options.threads, options.precision),
      path_(std::filesystem::absolute(path).lexically_normal()) {
  StoredModel stored = open_model(path);
  if (options.draft > 0) add_gguf_drafter(path, stored);
  weights_ = stored.weights ? std::move(stored.weights)
                            : std::make_unique<RandomWeights>(stored.config, 1);
  if (options.draft > 0 && !stored.config.drafters.empty()) {
    stored.config.drafters.resize(1);
    try {
      model_.emplace(stored.config, *weights_, options.precision, true);
    } catch (const Error&) {
      // Configs often count drafters that the files lack. Any other fault comes up again below.
    }
  }
  if (!model_) model_.emplace(std::move(stored.config), *weights_, options.precision);
  weights_->check_all_used();
  if (!options.cache_folder.empty() && !weights_->files().empty()) {
    identity_ = model_identity(path, *weights_, *model_, device_);
  }
  residency_.emplace(*weights_, *model_, device_, memory, progress);
  if (options_.chunk == 0) {
    options_.chunk =
        default_chunk(config(), residency_->streams_experts(), residency_->spare_memory());
  }
  // The other half is for activations, and for weights that run from their files.
  pages_ = std::make_shared<PagePool>(residency_->spare_memory() / 2, options.cache_folder.empty()
                                                                          ? default_cache_folder()
                                                                          : options.cache_folder);
}

std::shared_ptr<DiskStore> Engine::disk() {
  if (!disk_ && !identity_.empty()) {
    const std::string label =
        fmt::format("{} ({}, {})", path_.string(),
                    options_.precision == Precision::fast ? "fast" : "exact", device_.kernels.name);
    disk_ =
        std::make_shared<DiskStore>(options_.cache_folder, identity_, label, options_.cache_limit);
  }
  return disk_;
}

void Engine::finish_loading() {
  residency_->wait();
  residency_->check();
}

void Engine::check_ids(std::span<const TokenId> ids, Size start) const {
  if (ids.empty()) fail("the prompt is empty: give at least one token");
  if (start + std::ssize(ids) > config().context) {
    fail("{} tokens are more than the model's context of {}: shorten the input",
         start + std::ssize(ids), config().context);
  }
  for (Size i = 0; i < std::ssize(ids); ++i) {
    if (ids[i] < 0 || ids[i] >= config().vocabulary) {
      fail("token id {} at position {} is out of range: the model's vocabulary is 0 to {}", ids[i],
           start + i, config().vocabulary - 1);
    }
  }
}

void Engine::refuse_non_finite(std::string_view what, Size position) const {
  fail("the {} at position {} are not finite: the weights hold NaN or infinity, or overflow{}",
       what, position,
       device_.precision == Precision::fast ? " (precision 'exact' has a wider cache)" : "");
}

Tensor Engine::forward(Pass& pass, Size halves, const Pulse& pulse) {
  residency_->check();
  if (device_.profile != nullptr) device_.profile->turn_to_layer(Profile::no_layer);
  Tensor streams = model_->embed(pass);
  // In small steps, since one chunk of a large model can take minutes.
  for (Size half = 0; half < halves; ++half) {
    pulse(static_cast<double>(half) / static_cast<double>(halves));
    if (device_.profile != nullptr) device_.profile->turn_to_layer(half / 2);
    streams = half % 2 == 0 ? model_->attention(pass, streams, half / 2)
                            : model_->feed_forward(pass, streams, half / 2);
  }
  return streams;
}

void Engine::read(SequenceCache& cache, std::span<const TokenId> ids, Size halves,
                  const ProgressCallback& progress, const ChunkCallback& chunk_done) {
  check_ids(ids, cache.length());
  for (Size first = 0; first < std::ssize(ids); first += options_.chunk) {
    const Segment segment{&cache, std::min(options_.chunk, std::ssize(ids) - first)};
    Pass pass(device_, {&segment, 1}, ids.subspan(first, segment.length));
    const auto timed = pass.timed("other");
    const auto pulse = [&](double share) {
      progress({"reading", Progress::Unit::tokens,
                first + static_cast<Size>(share * segment.length), std::ssize(ids)});
    };
    chunk_done(pass, forward(pass, halves, std::cref(pulse)), first);
    cache.advance(segment.length);
  }
  progress({"reading", Progress::Unit::tokens, std::ssize(ids), std::ssize(ids)});
}

void Engine::predict(SequenceCache& cache, std::span<const TokenId> ids,
                     const ProgressCallback& progress, std::span<float> logits,
                     bool whole_last_layer) {
  const Size layers = std::ssize(config().layers);
  const auto last_logits = [&](Pass& chunk, Tensor streams, Size first) {
    if (first + streams.rows < std::ssize(ids)) return;
    const Segment last{nullptr, 1};
    Pass pass(device_, {&last, 1}, ids.last(1));
    streams = streams.row_range(streams.rows - 1, 1);
    if (!whole_last_layer) streams = model_->feed_forward(pass, streams, layers - 1);
    if (device_.profile != nullptr) device_.profile->turn_to_layer(Profile::no_layer);
    const Tensor row = model_->logits(pass, streams);
    if (!all_finite(row.data, row.cols)) refuse_non_finite("logits", chunk.tokens().back().index);
    std::copy_n(row.data, row.cols, logits.begin());
  };
  read(cache, ids, 2 * layers - (whole_last_layer ? 0 : 1), progress, std::cref(last_logits));
}

void Engine::predict_each(SequenceCache& cache, std::span<const TokenId> ids,
                          const ProgressCallback& progress, const ChunkCallback& logits_done) {
  const auto chunk_done = [&](Pass& pass, Tensor streams, Size first) {
    for (Size row = 0; row < streams.rows; row += most_logit_rows) {
      const auto scope = pass.scope();
      const Tensor logits = model_->logits(
          pass, streams.row_range(row, std::min(most_logit_rows, streams.rows - row)));
      logits_done(pass, logits, first + row);
    }
  };
  read(cache, ids, 2 * std::ssize(config().layers), progress, std::cref(chunk_done));
}

std::vector<float> Engine::score(std::span<const TokenId> ids, const ProgressCallback& progress) {
  if (ids.size() == 1) fail("one token has no score: give at least two");
  std::vector<float> logprobs;
  SequenceCache cache = new_cache();
  predict_each(cache, ids, progress, [&](Pass& pass, Tensor logits, Size first) {
    logits.rows = std::min(logits.rows, std::ssize(ids) - 1 - first);
    const Tensor values = log_probability(pass, logits, ids.subspan(first + 1));
    for (const float value : std::span(values.data, values.rows)) {
      if (!std::isfinite(value)) refuse_non_finite("logits", std::ssize(logprobs));
      logprobs.push_back(value);
    }
  });
  return logprobs;
}

std::vector<std::vector<float>> Engine::embed(std::span<const TokenId> ids, Size layer,
                                              const ProgressCallback& progress) {
  const Size layers = std::ssize(config().layers);
  if (layer < 0 || layer > layers) {
    fail("there is no layer {}: give 0 (the embeddings) to {} (the last)", layer, layers);
  }
  std::vector<std::vector<float>> vectors;
  SequenceCache cache = new_cache();
  read(cache, ids, 2 * layer, progress, [&](Pass& pass, Tensor streams, Size /*first*/) {
    const Size count = streams.cols / config().width;
    std::vector<float> shares(count, 1 / static_cast<float>(count));
    const Tensor rows = layer == layers
                            ? model_->final_state(pass, streams)
                            : read_streams(pass, streams, {shares.data(), streams.rows, count, 0});
    for (Size t = 0; t < rows.rows; ++t) {
      if (!all_finite(rows.row(t), rows.cols)) refuse_non_finite("vectors", std::ssize(vectors));
      vectors.emplace_back(rows.row(t), rows.row(t) + rows.cols);
    }
  });
  return vectors;
}

}  // namespace kogia
