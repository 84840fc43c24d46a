#pragma once

#include "cache/stored_history.h"
#include "runtime/engine.h"

namespace kogia {

Size common_length(std::span<const TokenId> a, std::span<const TokenId> b);

// A sequence's ids, their cache, and its place in the disk cache. Sequence has the rules. What is
// done to one on rank 0 is done to its replicas on the other ranks.
class History {
 public:
  explicit History(Engine& engine);

  [[nodiscard]] Engine& engine() const { return engine_; }
  [[nodiscard]] std::span<const TokenId> ids() const { return ids_; }
  [[nodiscard]] Size length() const { return std::ssize(ids_); }
  // After rewind() and extend(), it may hold fewer tokens than ids().
  [[nodiscard]] SequenceCache& cache() { return cache_; }
  // For ids that follow its cache.
  [[nodiscard]] Segment segment(std::span<const TokenId> next) {
    Segment segment{.cache = &cache_, .ids = next, .sequence = replicas_.name()};
    segment.follow(ids().first(cache_.length()));
    return segment;
  }

  void rewind(Size tokens);
  // What resume(prompt) would give without the disk cache.
  [[nodiscard]] Size reach(std::span<const TokenId> prompt) const;
  Size resume(std::span<const TokenId> prompt, const ProgressCallback& progress);
  // Before resume(), these read its blocks from the disk cache a few at a time, so that steps can
  // run between them. fetch() goes as far as next_fetch(), which is 0 once nothing is left.
  void begin_fetch(std::span<const TokenId> prompt);
  [[nodiscard]] Size next_fetch() const {
    return stored_ ? stored_->next_fetch(engine_.cpu().pool) : 0;
  }
  void fetch(Size until);
  // Adds ids that are yet to be read, and advance() takes on those that a pass has just read.
  void extend(std::span<const TokenId> ids, const ProgressCallback& progress);
  void advance(Size tokens);
  // Says that no token before `length` is wanted, so that the model's tail layers may skip most of
  // them. If it cannot keep what it has read, its cache goes back to a snapshot.
  void aim(Size length);
  [[nodiscard]] bool can_aim(Size length) const {
    return cache_.can_aim(length, engine_.model().tail().tokens());
  }
  // extend() and advance() at once, after the pass. A sequence that has grown long is stored from
  // here on.
  void accept(std::span<const TokenId> ids);
  void mark_end();
  // Fills an empty one with random rows, for benchmarks.
  void fill_random(Size tokens);

 private:
  // A copy is a fork on every rank.
  class Replicas {
   public:
    explicit Replicas(DistributedRunner* runner, Size source = 0);
    Replicas(const Replicas& other) : Replicas(other.runner_, other.name_) {}
    Replicas(Replicas&& other) noexcept
        : runner_(std::exchange(other.runner_, {})), name_(other.name_) {}
    Replicas& operator=(const Replicas&) = delete;
    ~Replicas() { tell(DistributedRunner::Command::close); }

    [[nodiscard]] Size name() const { return name_; }
    void tell(DistributedRunner::Command command, Size number = 0,
              std::span<const TokenId> ids = {}) const;

   private:
    DistributedRunner* runner_;  // null but on rank 0 of several
    Size name_;
  };

  void cut(Size tokens);
  void start_storing(Size tokens);
  void turn_to(std::span<const TokenId> prompt, DistributedRunner::Command command);
  void restore(std::span<const TokenId> prompt, const ProgressCallback& progress);
  void take_on(Size tokens);

  Engine& engine_;
  Replicas replicas_;
  SequenceCache cache_;
  std::vector<TokenId> ids_;
  std::optional<StoredHistory> stored_;
};

}  // namespace kogia
