#include "engine/history.h"

#include <algorithm>

#include "base/fail.h"

namespace kogia {

Size common_length(std::span<const TokenId> a, std::span<const TokenId> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

History::History(std::shared_ptr<Engine> engine)
    : engine_(std::move(engine)), cache_(engine_->new_cache()) {}

void History::rewind(Size tokens) {
  if (tokens < 0 || tokens > length()) {
    fail("cannot rewind to {} tokens: the sequence has {}", tokens, length());
  }
  ids_.resize(tokens);
  cache_.rewind(tokens);
  if (stored_) stored_->rewind(tokens);
}

Size History::reach(std::span<const TokenId> prompt) const {
  return cache_.reach(common_length(ids_, prompt.first(prompt.size() - 1)));
}

Size History::resume(std::span<const TokenId> prompt, const ProgressCallback& progress) {
  engine_->check_ids(prompt, 0);
  rewind(reach(prompt));
  stored_.reset();
  if (std::ssize(prompt) >= ModelOptions::shortest_stored && engine_->disk() != nullptr) {
    stored_.emplace(engine_->disk());
    try {
      stored_->restore(cache_, prompt, engine_->device().pool, progress);
    } catch (...) {
      stored_.reset();  // it has named the prompt's blocks, which the sequence does not hold
      throw;
    }
    stored_->rewind(cache_.length());
  }
  ids_.assign(prompt.begin(), prompt.begin() + cache_.length());
  return length();
}

void History::append(std::span<const TokenId> ids, const ProgressCallback& progress,
                     std::span<float> logits) {
  const Size before = length();
  engine_->check_ids(ids, before);
  ids_.insert(ids_.end(), ids.begin(), ids.end());
  // A report follows every chunk, so a process that is killed loses one chunk at most.
  const auto save_and_report = [&](const Progress& part) {
    if (stored_) stored_->save(cache_, ids_);
    progress(part);
  };
  try {
    if (stored_ && cache_.length() < before) {
      stored_->restore(cache_, ids_, engine_->device().pool, progress);
    }
    engine_->predict(cache_, std::span(ids_).subspan(cache_.length()), std::cref(save_and_report),
                     logits);
  } catch (...) {
    rewind(std::max(before, cache_.length()));
    throw;
  }
}

void History::accept(std::span<const TokenId> ids) {
  ids_.insert(ids_.end(), ids.begin(), ids.end());
  cache_.advance(std::ssize(ids));
  if (!stored_ && length() >= ModelOptions::shortest_stored && engine_->disk() != nullptr) {
    stored_.emplace(engine_->disk());
  }
  if (stored_) stored_->save(cache_, ids_);
}

void History::mark_end() {
  if (stored_) stored_->mark_end();
}

}  // namespace kogia
