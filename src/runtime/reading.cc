#include "runtime/reading.h"

#include <cmath>

#include "base/fail.h"
#include "ops/loss.h"

namespace kogia {
namespace {

// Through the first `layers` layers. The wanted tokens are all, or else the very last.
void read_chunks(History& history, std::span<const TokenId> ids, Size layers, bool wants_all,
                 const ProgressCallback& progress, const StreamsCallback& chunk_done,
                 Observer* observer = nullptr) {
  Engine& engine = history.engine();
  const SequenceCache& cache = history.cache();
  const Size before = history.length();
  try {
    history.extend(ids, progress);
    const Size start = cache.length();
    const auto report = [&](Size position) {
      progress({"reading", Progress::Unit::tokens, position - start, history.length() - start});
    };
    while (cache.length() < history.length()) {
      const std::span<const TokenId> left = history.ids().subspan(cache.length());
      const Size count = engine.chunks().next(std::ssize(left));
      const Size wanted = wants_all ? count : count == std::ssize(left) ? 1 : 0;
      const Turn turn{&history, left.first(count), 0, wanted, left.subspan(count)};
      const auto on_progress = [&](double share) {
        report(cache.length() + static_cast<Size>(share * static_cast<double>(count)));
      };
      const Arena::Scope scope(engine.device().activations);
      const Profile::Scope timed(engine.device().profile, "other", {}, {});
      chunk_done(engine.forward({&turn, 1}, layers, std::cref(on_progress), observer),
                 cache.length() + count - wanted);
      history.advance(count);
    }
    report(history.length());
  } catch (...) {
    history.rewind(std::max(before, cache.length()));
    throw;
  }
}

}  // namespace

void predict(History& history, std::span<const TokenId> ids, const ProgressCallback& progress,
             std::span<float> logits, bool whole_last_layer) {
  Engine& engine = history.engine();
  const auto keep = [&](Pass& /*pass*/, Tensor row, Size /*first*/) {
    if (!all_finite(row.data, row.cols)) engine.refuse_non_finite("logits", history.length() - 1);
    std::copy_n(row.data, row.cols, logits.begin());
  };
  const auto last_logits = [&](Tensor streams, Size position) {
    if (position + streams.rows < history.length()) return;
    engine.logits(streams.row_range(streams.rows - 1, 1), std::cref(keep));
  };
  read_chunks(history, ids, engine.layers(), whole_last_layer, progress, std::cref(last_logits));
}

void predict_each(History& history, std::span<const TokenId> ids, const ProgressCallback& progress,
                  const Engine::RowsCallback& logits_done) {
  Engine& engine = history.engine();
  const Size before = history.length();
  const auto chunk_done = [&](Tensor streams, Size position) {
    const auto shifted = [&](Pass& pass, Tensor logits, Size first) {
      logits_done(pass, logits, position - before + first);
    };
    engine.logits(streams, std::cref(shifted));
  };
  read_chunks(history, ids, engine.layers(), true, progress, std::cref(chunk_done));
}

void read_observed(History& history, std::span<const TokenId> ids, Observer& observer,
                   const ProgressCallback& progress, const StreamsCallback& chunk_done) {
  read_chunks(history, ids, history.engine().layers(), true, progress, chunk_done, &observer);
}

std::vector<float> Engine::score(std::span<const TokenId> ids, const ProgressCallback& progress) {
  if (ids.size() == 1) fail("one token has no score: give at least two");
  std::vector<float> logprobs;
  History history(*this);
  predict_each(history, ids, progress, [&](Pass& pass, Tensor logits, Size first) {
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
  if (layer < 0 || layer > layers()) {
    fail("there is no layer {}: give 0 (the embeddings) to {} (the last)", layer, layers());
  }
  std::vector<std::vector<float>> vectors;
  History history(*this);
  read_chunks(history, ids, layer, true, progress, [&](Tensor streams, Size /*position*/) {
    Pass pass(device_, {}, {});
    const Size count = streams.cols / config().width;
    std::vector<float> shares(count, 1 / static_cast<float>(count));
    Pass host = pass.on_host();
    const Tensor rows = layer == layers()
                            ? pass.to_host(model_->final_state(pass, pass.from_host(streams)))
                            : read_streams(host, streams, {shares.data(), streams.rows, count, 0});
    device_.check_files();
    for (Size t = 0; t < rows.rows; ++t) {
      if (!all_finite(rows.row(t), rows.cols)) refuse_non_finite("vectors", std::ssize(vectors));
      vectors.emplace_back(rows.row(t), rows.row(t) + rows.cols);
    }
  });
  return vectors;
}

}  // namespace kogia
