#pragma once

#include "cache/stored_history.h"
#include "engine/engine.h"

namespace kogia {

Size common_length(std::span<const TokenId> a, std::span<const TokenId> b);

// A sequence's ids, their cache, and its place in the disk cache. Sequence has the rules.
class History {
 public:
  explicit History(std::shared_ptr<Engine> engine);

  [[nodiscard]] Engine& engine() const { return *engine_; }
  [[nodiscard]] std::span<const TokenId> ids() const { return ids_; }
  [[nodiscard]] Size length() const { return std::ssize(ids_); }
  // After rewind(), it may hold fewer tokens than ids().
  [[nodiscard]] SequenceCache& cache() { return cache_; }

  void rewind(Size tokens);
  // What resume(prompt) would give without the disk cache.
  [[nodiscard]] Size reach(std::span<const TokenId> prompt) const;
  Size resume(std::span<const TokenId> prompt, const ProgressCallback& progress);
  void append(std::span<const TokenId> ids, const ProgressCallback& progress,
              std::span<float> logits);
  // Takes on the first tokens of a pass that has just run on cache().
  void accept(std::span<const TokenId> ids);
  void mark_end();

 private:
  std::shared_ptr<Engine> engine_;
  SequenceCache cache_;
  std::vector<TokenId> ids_;
  std::optional<StoredHistory> stored_;
};

}  // namespace kogia
