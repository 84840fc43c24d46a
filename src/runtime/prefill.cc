#include "runtime/prefill.h"

#include <array>
#include <cmath>

#include "base/fail.h"
#include "runtime/step_chain.h"
#include "tensor/numbers.h"

namespace kogia {
namespace {

struct Wanted {
  bool all_residuals = false;  // otherwise only the very last token's
  bool all_logits = false;     // likewise
};

// Through the first `layers` layers. `chunk_done` must finish its step.
void prefill(History& history, std::span<const TokenId> ids, Size layers, Wanted wanted,
             const ProgressCallback& progress, const ChunkCallback& chunk_done,
             CarryObserver* observer = nullptr) {
  Engine& engine = history.engine();
  const SequenceCache& cache = history.cache();
  const Size before = history.length();
  try {
    history.extend(ids, progress);
    history.aim(wanted.all_residuals ? 0 : last_boundary(history.length()));
    const Size start = cache.length();
    const auto report = [&](Size position) {
      progress({"reading", Progress::Unit::tokens, position - start, history.length() - start});
    };
    while (cache.length() < history.length()) {
      const std::span<const TokenId> left = history.ids().subspan(cache.length());
      const Size count = engine.chunks().next(std::ssize(left));
      const Size last = count == std::ssize(left) ? 1 : 0;
      Segment segment = history.segment(left.first(count));
      segment.wanted = wanted.all_residuals ? count : last;
      segment.logits = wanted.all_logits ? count : last;
      segment.upcoming = left.subspan(count);
      const auto on_progress = [&](double share) {
        report(cache.length() + static_cast<Size>(share * static_cast<double>(count)));
      };
      const auto timed = engine.backend().timed("other");
      Step step(engine, {{&segment, 1}, {0, layers}, std::cref(on_progress), observer});
      chunk_done(step, cache.length() + count - segment.wanted);
      history.advance(count);
    }
    report(history.length());
  } catch (...) {
    history.rewind(std::max(before, cache.length()));
    throw;
  }
}

// Of mHC's residual streams, on the host.
FloatView mean_of_streams(Engine& engine, const Step& step) {
  const Tensor residual = engine.backend().to_host(step.residual());
  step.finish();
  const Tensor mean = engine.cpu().tensor(residual.rows, engine.config().width);
  const Size count = residual.cols / mean.cols;
  std::vector<float> shares(count, 1 / static_cast<float>(count));
  engine.cpu().read_residual(residual, Tensor::of<float>({shares.data(), mean.rows, count, 0}),
                             mean);
  return mean.host();
}

}  // namespace

void predict(History& history, std::span<const TokenId> ids, const ProgressCallback& progress,
             std::span<float> logits) {
  Engine& engine = history.engine();
  const auto keep = [&](FloatView row, Size /*first*/) {
    if (!all_finite(row.data, row.cols)) refuse_non_finite(engine, "logits", history.length() - 1);
    std::copy_n(row.data, row.cols, logits.begin());
  };
  prefill(history, ids, engine.layers(), {}, progress,
          [&](Step& step, Size /*position*/) { step.logits(std::cref(keep)); });
}

TokenId predict_id(History& history, std::span<const TokenId> ids, const ProgressCallback& progress,
                   bool whole_last_layer) {
  Engine& engine = history.engine();
  TokenId best = 0;
  const auto keep = [&](Step& step, Size /*position*/) {
    for (const TokenId id : step.argmax()) best = id;
    if (best == not_finite) refuse_non_finite(engine, "logits", history.length() - 1);
  };
  prefill(history, ids, engine.layers(), {whole_last_layer}, progress, std::cref(keep));
  return best;
}

void decode_given(History& history, std::span<const TokenId> ids,
                  const ProgressCallback& progress) {
  Engine& engine = history.engine();
  const Size count = std::ssize(ids);
  const auto draw_after = [&](Size i) { return std::array{Draw{.given = ids[(i + 1) % count]}}; };
  engine.check_ids(ids, history.length());
  std::optional<StepChain> chain;
  for (Size i = 0; i < count; ++i) {
    const auto timed = engine.backend().timed("other");
    history.extend(ids.subspan(i, 1), progress);
    Segment segment = history.segment(ids.subspan(i, 1));
    segment.wanted = segment.logits = 1;
    TokenId id = 0;
    if (!chain || !chain->is_open()) {
      chain.reset();
      Step step(engine, {{&segment, 1}, {0, engine.layers()}});
      if (step.can_queue_ahead()) chain.emplace(step, draw_after(i));
      if (!chain) id = step.argmax()[0];
    }
    const std::array next = draw_after(i + 1);
    if (chain) id = *chain->wait({&segment, 1}, std::span(next).first(i + 1 < count ? 1 : 0)).data;
    if (id == not_finite) refuse_non_finite(engine, "logits", history.length() - 1);
    history.advance(1);
    progress({"reading", Progress::Unit::tokens, i + 1, count});
  }
}

void predict_each(History& history, std::span<const TokenId> ids, const ProgressCallback& progress,
                  const Step::RowsCallback& logits_done) {
  const Size before = history.length();
  const auto chunk_done = [&](Step& step, Size position) {
    step.logits(
        [&](FloatView logits, Size first) { logits_done(logits, position - before + first); });
  };
  prefill(history, ids, history.engine().layers(), {true, true}, progress, std::cref(chunk_done));
}

void prefill_observed(History& history, std::span<const TokenId> ids, CarryObserver& observer,
                      const ProgressCallback& progress, const ChunkCallback& chunk_done) {
  prefill(history, ids, history.engine().layers(), {true}, progress, chunk_done, &observer);
}

std::vector<float> score(Engine& engine, std::span<const TokenId> ids,
                         const ProgressCallback& progress) {
  if (ids.size() == 1) fail("one token has no score: give at least two");
  std::vector<float> logprobs;
  History history(engine);
  prefill(history, ids, engine.layers(), {true, true}, progress, [&](Step& step, Size position) {
    const auto draw_of = [&](Size row) -> std::optional<Draw> {
      if (position + row + 1 == std::ssize(ids)) return std::nullopt;
      return Draw{.given = ids[position + row + 1], .logprobs = 0};
    };
    step.sample(draw_of, [&](Size row, Drawn drawn) {
      if (drawn.id() == not_finite || !std::isfinite(drawn.logprob())) {
        refuse_non_finite(engine, "logits", position + row);
      }
      logprobs.push_back(drawn.logprob());
    });
  });
  return logprobs;
}

std::vector<float> last_logits(Engine& engine, std::span<const TokenId> ids, Size last,
                               const ProgressCallback& progress) {
  const Size skipped = std::ssize(ids) - last;
  std::vector<float> logits;
  logits.reserve(last * engine.config().vocabulary);
  History history(engine);
  if (skipped > 0) predict_id(history, ids.first(skipped), progress);
  predict_each(history, ids.last(last), progress, [&](FloatView rows, Size first) {
    for (Size t = 0; t < rows.rows; ++t) {
      if (!all_finite(rows.row(t), rows.cols))
        refuse_non_finite(engine, "logits", skipped + first + t);
      logits.insert(logits.end(), rows.row(t), rows.row(t) + rows.cols);
    }
  });
  return logits;
}

std::vector<std::vector<float>> embed(Engine& engine, std::span<const TokenId> ids, Size layer,
                                      const ProgressCallback& progress) {
  if (layer < 0 || layer > engine.layers()) {
    fail("there is no layer {}: give 0 (the embeddings) to {} (the last)", layer, engine.layers());
  }
  std::vector<std::vector<float>> vectors;
  History history(engine);
  prefill(history, ids, layer, {true}, progress, [&](Step& step, Size /*position*/) {
    const FloatView rows =
        layer == engine.layers() ? step.final_state() : mean_of_streams(engine, step);
    for (Size t = 0; t < rows.rows; ++t) {
      if (!all_finite(rows.row(t), rows.cols)) {
        refuse_non_finite(engine, "vectors", std::ssize(vectors));
      }
      vectors.emplace_back(rows.row(t), rows.row(t) + rows.cols);
    }
  });
  return vectors;
}

}  // namespace kogia
