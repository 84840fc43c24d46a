#include <algorithm>

#include "base/fail.h"
#include "cache/stored_history.h"
#include "engine/engine.h"
#include "kogia/model.h"

namespace kogia {

struct Sequence::Contents {
  std::shared_ptr<Engine> engine;
  SequenceCache cache;  // after a rewind it may hold fewer tokens than `ids`
  std::vector<TokenId> ids{};
  std::optional<StoredHistory> history{};
  std::vector<float> logits{};
};

Sequence::Sequence(const Model& model)
    : contents_(std::make_unique<Contents>(Contents{model.engine_, model.engine_->new_cache()})) {}

Sequence::Sequence(const Sequence& other)
    : contents_(std::make_unique<Contents>(*other.contents_)) {}
Sequence& Sequence::operator=(const Sequence& other) { return *this = Sequence(other); }
Sequence::Sequence(Sequence&& other) noexcept = default;
Sequence& Sequence::operator=(Sequence&& other) noexcept = default;
Sequence::~Sequence() = default;

std::int64_t Sequence::length() const { return std::ssize(contents_->ids); }
std::int64_t Sequence::cache_bytes() const { return contents_->cache.bytes(); }

void Sequence::rewind(std::int64_t tokens) {
  if (tokens < 0 || tokens > length()) {
    fail("cannot rewind to {} tokens: the sequence has {}", tokens, length());
  }
  contents_->ids.resize(tokens);
  contents_->cache.rewind(tokens);
  if (contents_->history) contents_->history->rewind(tokens);
}

std::int64_t Sequence::resume(std::span<const std::int32_t> prompt,
                              const ProgressCallback& progress) {
  constexpr Size shortest_stored = 1024;
  auto& [engine, cache, ids, history, logits] = *contents_;
  engine->check_ids(prompt, 0);
  rewind(std::ranges::mismatch(ids, prompt.first(prompt.size() - 1)).in1 - ids.begin());
  history.reset();
  if (std::ssize(prompt) >= shortest_stored && engine->disk() != nullptr) {
    history.emplace(engine->disk());
    try {
      history->restore(cache, prompt, engine->device().pool, progress);
    } catch (...) {
      history.reset();  // it has named the prompt's blocks, which the sequence does not hold
      throw;
    }
    history->rewind(cache.length());
  }
  ids.assign(prompt.begin(), prompt.begin() + cache.length());
  return length();
}

std::span<const float> Sequence::append(std::span<const std::int32_t> ids,
                                        const ProgressCallback& progress) {
  Contents& own = *contents_;
  const Size before = length();
  own.engine->check_ids(ids, before);
  own.logits.resize(own.engine->config().vocabulary);
  own.ids.insert(own.ids.end(), ids.begin(), ids.end());
  // A report follows every chunk, so a process that is killed loses one chunk at most.
  const auto save_and_report = [&](const Progress& part) {
    if (own.history) own.history->save(own.cache, own.ids);
    progress(part);
  };
  try {
    if (own.history && own.cache.length() < before) {
      own.history->restore(own.cache, own.ids, own.engine->device().pool, progress);
    }
    own.engine->predict(own.cache, std::span(own.ids).subspan(own.cache.length()),
                        std::cref(save_and_report), own.logits);
  } catch (...) {
    rewind(std::max(before, own.cache.length()));
    throw;
  }
  return own.logits;
}

void Sequence::mark_end() {
  if (contents_->history) contents_->history->mark_end();
}

}  // namespace kogia
