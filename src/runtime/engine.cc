#include "runtime/engine.h"

#include "base/fail.h"
#include "base/resources.h"
#include "cache/cache_size.h"
#include "runtime/history.h"
#include "runtime/loading/identity.h"

namespace kogia {

Size Engine::expected_cache_bytes(Size tokens) const {
  const int ranks = runner_ ? runner_->ranks().count() : 1;
  Size most = 0;
  for (int rank = 0; rank < ranks; ++rank) {
    const Placement placement(config(), options_.parallel, ranks, rank);
    most = std::max(
        most, kogia::expected_cache_bytes(placement.held(model_->registry().streams), tokens));
  }
  return most;
}

DistributedRunner::Report Engine::own_report() const {
  return {peak_resident_memory(), runner_ ? runner_->ranks().bytes_sent() : 0,
          pages_->bytes_in_use()};
}

std::vector<DistributedRunner::Report> Engine::reports() const {
  return runner_ ? runner_->reports(own_report()) : std::vector{own_report()};
}

Size Engine::others_cache_bytes() const {
  if (!runner_) return 0;
  const std::vector<DistributedRunner::Report> all = reports();
  return std::ranges::max(std::span(all).subspan(1), {}, &DistributedRunner::Report::cache_bytes)
      .cache_bytes;
}

std::string Engine::cache_problem() const {
  if (disk_ && !disk_->problem().empty()) return disk_->problem();
  return runner_ ? runner_->cache_problem() : "";
}

std::string Engine::damage() const {
  try {
    damage_->check_all();
    residency_->check();
  } catch (const std::exception& error) {
    return error.what();
  }
  return {};
}

std::shared_ptr<DiskStore> Engine::disk() {
  if (!disk_ && !identity_.empty()) {
    const std::string label = fmt::format(
        "{} ({}, {})", path_.string(), precision_name(options_.precision),
        device_.gpu != nullptr ? device_.gpu->card().facts().name : device_.kernels.name);
    disk_ =
        std::make_shared<DiskStore>(options_.cache_folder, identity_, label, options_.cache_limit);
  }
  return disk_;
}

void Engine::finish_loading() {
  if (runner_ && runner_->leads())
    runner_->tell(DistributedRunner::Command::finish_loading, 0, 0, {});
  residency_->wait();
  residency_->check();
}

void Engine::check_ids(std::span<const TokenId> ids, Size start) const {
  if (ids.empty()) fail("the prompt is empty: give at least one token");
  if (start + std::ssize(ids) > config().context) {
    fail("{} tokens are more than the model's context of {}: shorten the input",
         start + std::ssize(ids), config().context);
  }
  if (start + std::ssize(ids) > longest_held_) {
    fail(
        "{} tokens are more than the {} whose cache fits in the GPU's memory: shorten the input, "
        "or use a smaller chunk, more memory or device 'cpu'",
        start + std::ssize(ids), longest_held_);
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

Tensor Engine::forward(std::span<const Turn> turns, Size layers, const ProgressFn& on_progress,
                       Observer* observer) {
  device_.check_files();
  residency_->check();
  Arena& arena = device_.activations;
  const auto segments = arena.array<Segment>(std::ssize(turns));
  const auto contexts = arena.array<DistributedRunner::Context>(std::ssize(turns));
  Size tokens = 0;
  for (Size i = 0; const Turn& turn : turns) {
    segments[i] = {&turn.history->cache(), std::ssize(turn.ids), turn.drafts, turn.wanted};
    contexts[i++] = {turn.history->name(), turn.upcoming};
    tokens += std::ssize(turn.ids);
  }
  const auto ids = arena.array<TokenId>(tokens);
  for (auto next = ids.begin(); const Turn& turn : turns)
    next = std::ranges::copy(turn.ids, next).out;
  const TokenBatch batch{segments, ids, {0, layers}, observer};
  const Tensor out = arena.matrix(wanted_tokens(segments), model_->stream_width());
  if (runner_) {
    runner_->lead(batch, contexts, out, on_progress);
  } else {
    run_layers(device_, *model_, batch, {}, out, on_progress);
  }
  return out;
}

void Engine::logits(Tensor streams, const RowsCallback& rows_done) {
  constexpr Size most_rows = 96;
  for (Size first = 0; first < streams.rows; first += most_rows) {
    Pass pass(device_, {}, {});
    const Tensor some = streams.row_range(first, std::min(most_rows, streams.rows - first));
    const Tensor logits = pass.to_host(model_->logits(pass, pass.from_host(some)));
    device_.check_files();
    Pass host = pass.on_host();
    rows_done(host, logits, first);
  }
}

}  // namespace kogia
