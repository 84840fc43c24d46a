#include "engine/history.h"
#include "kogia/model.h"

namespace kogia {

Sequence::Sequence(const Model& model) : history_(std::make_unique<History>(model.engine_)) {}
Sequence::Sequence(const Sequence& other) : history_(std::make_unique<History>(*other.history_)) {}
Sequence& Sequence::operator=(const Sequence& other) { return *this = Sequence(other); }
Sequence::Sequence(Sequence&& other) noexcept = default;
Sequence& Sequence::operator=(Sequence&& other) noexcept = default;
Sequence::~Sequence() = default;

std::int64_t Sequence::length() const { return history_->length(); }
std::int64_t Sequence::cache_bytes() const { return history_->cache().bytes(); }
void Sequence::rewind(std::int64_t tokens) { history_->rewind(tokens); }
void Sequence::mark_end() { history_->mark_end(); }

std::int64_t Sequence::resume(std::span<const std::int32_t> prompt,
                              const ProgressCallback& progress) {
  return history_->resume(prompt, progress);
}

std::span<const float> Sequence::append(std::span<const std::int32_t> ids,
                                        const ProgressCallback& progress) {
  logits_.resize(history_->engine().config().vocabulary);
  history_->append(ids, progress, logits_);
  return logits_;
}

}  // namespace kogia
