#include "runtime/history.h"

#include <algorithm>

#include "base/fail.h"
#include "runtime/random_past.h"

namespace kogia {

Size common_length(std::span<const TokenId> a, std::span<const TokenId> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

History::Replicas::Replicas(DistributedRunner* runner, Size source)
    : runner_(runner != nullptr && runner->leads() ? runner : nullptr),
      name_(runner_ != nullptr ? runner_->open(source) : 0) {}

void History::Replicas::tell(DistributedRunner::Command command, Size number,
                             std::span<const TokenId> ids) const {
  if (runner_ != nullptr) runner_->tell(command, name_, number, ids);
}

History::History(Engine& engine)
    : engine_(engine), replicas_(engine.runner()), cache_(engine.caches().new_cache()) {}

void History::cut(Size tokens) {
  ids_.resize(tokens);
  cache_.rewind(tokens);
  if (stored_) stored_->rewind(tokens);
}

void History::rewind(Size tokens) {
  if (tokens < 0 || tokens > length()) {
    fail("cannot rewind to {} tokens: the sequence has {}", tokens, length());
  }
  replicas_.tell(DistributedRunner::Command::rewind, tokens);
  cut(tokens);
}

Size History::reach(std::span<const TokenId> prompt) const {
  return cache_.reach(common_length(ids_, prompt.first(prompt.size() - 1)));
}

void History::start_storing(Size tokens) {
  if (stored_ || tokens < ModelOptions::shortest_stored) return;
  if (std::shared_ptr<DiskStore> disk = engine_.weights().disk()) stored_.emplace(std::move(disk));
}

// Each rank has its own disk, which may have lost entries. They try less until all get as far.
void History::restore(std::span<const TokenId> prompt, const ProgressCallback& progress) {
  if (!stored_) return;
  constexpr Size gave_up = -1;
  std::exception_ptr stop;
  for (Interval reached{0, 1}; reached.begin != reached.end && reached.begin != gave_up;
       prompt = prompt.first(reached.begin + 1)) {
    SequenceCache fork = cache_;
    try {
      stored_->restore(fork, prompt, engine_.cpu().pool, progress);
    } catch (...) {
      stop = std::current_exception();
    }
    const Size own = stop ? gave_up : fork.length();
    reached = engine_.runner() != nullptr ? engine_.runner()->range_of(own) : Interval{own, own};
    if (!stop && reached.begin == reached.end) cache_ = std::move(fork);
    stored_->rewind(cache_.length());  // it has named blocks that the sequence does not hold
  }
  stored_->forget_fetched();
  if (stop) std::rethrow_exception(stop);
}

void History::turn_to(std::span<const TokenId> prompt, DistributedRunner::Command command) {
  engine_.check_ids(prompt, 0);
  replicas_.tell(command, 0, prompt);
  cut(reach(prompt));
  std::optional<StoredHistory> earlier = std::exchange(stored_, std::nullopt);
  start_storing(std::ssize(prompt));
  if (stored_ && earlier) stored_->take_fetched(*earlier);
}

void History::begin_fetch(std::span<const TokenId> prompt) {
  turn_to(prompt, DistributedRunner::Command::begin_fetch);
  if (!stored_) return;
  stored_->find_blocks(cache_, prompt);
  stored_->rewind(cache_.length());
}

void History::fetch(Size until) {
  replicas_.tell(DistributedRunner::Command::fetch, until);
  if (stored_) stored_->fetch(until, engine_.cpu().pool);
}

Size History::resume(std::span<const TokenId> prompt, const ProgressCallback& progress) {
  turn_to(prompt, DistributedRunner::Command::resume);
  restore(prompt, progress);
  ids_.assign(prompt.begin(), prompt.begin() + cache_.length());
  return length();
}

void History::extend(std::span<const TokenId> ids, const ProgressCallback& progress) {
  const bool lags = cache_.length() < length();
  engine_.check_ids(ids, length());
  ids_.insert(ids_.end(), ids.begin(), ids.end());
  replicas_.tell(DistributedRunner::Command::extend, 0, ids);
  if (lags) restore(ids_, progress);
}

void History::aim(Size length) {
  if (engine_.model().tail().tokens() == 0 || length == cache_.aim()) return;
  replicas_.tell(DistributedRunner::Command::aim, length);
  if (!can_aim(length)) {
    cache_.rewind(cache_.length() - 1);
    if (stored_) stored_->rewind(cache_.length());
  }
  cache_.aim(length);
}

// A process that is killed loses one chunk at most, or with tail layers all since the last
// snapshot.
void History::take_on(Size tokens) {
  cache_.advance(tokens);
  if (stored_) stored_->save(cache_, ids_);
}

void History::advance(Size tokens) {
  replicas_.tell(DistributedRunner::Command::advance, tokens);
  take_on(tokens);
}

void History::accept(std::span<const TokenId> ids) {
  ids_.insert(ids_.end(), ids.begin(), ids.end());
  replicas_.tell(DistributedRunner::Command::accept, 0, ids);
  start_storing(length());
  take_on(std::ssize(ids));
}

void History::mark_end() {
  replicas_.tell(DistributedRunner::Command::mark_end);
  if (stored_) stored_->mark_end();
}

void History::fill_random(Size tokens) {
  replicas_.tell(DistributedRunner::Command::fill_random, tokens);
  fill_with_random_past(cache_, tokens, engine_.cpu());
  ids_.resize(tokens);
}

}  // namespace kogia
