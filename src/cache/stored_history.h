#pragma once

#include "base/thread_pool.h"
#include "cache/disk_store.h"
#include "cache/sequence_cache.h"
#include "kogia/progress.h"

namespace kogia {

// One sequence's place in the disk cache, for one prompt and its reply.
//
// A block has the rows of 128 tokens from all streams that never forget, and is named by a hash of
// its tokens and of the name before. So a prefix is stored once. States are stored under the same
// names: at every snapshot interval, and at the newest boundary, where each replaces the one before
// unless that ended a prompt or a reply.
class StoredHistory {
 public:
  explicit StoredHistory(std::shared_ptr<DiskStore> store);

  // `cache` holds a start of `prompt`. Takes it as far as the disk allows, short of the last token.
  void restore(SequenceCache& cache, std::span<const TokenId> prompt, ThreadPool& pool,
               const ProgressCallback& progress);
  // The same in parts, with other work between them. This finds the blocks that restore() will
  // want, and fetch() reads them into a fork that it keeps until forget_fetched().
  void find_blocks(const SequenceCache& cache, std::span<const TokenId> prompt);
  // The position that some milliseconds of fetching would reach, or 0 if no block is left.
  [[nodiscard]] Size next_fetch(const ThreadPool& pool) const;
  void fetch(Size until, ThreadPool& pool);
  void take_fetched(StoredHistory& other) { fetched_ = std::move(other.fetched_); }
  void forget_fetched() { fetched_.reset(); }
  // Stores what is new in `cache`, which holds a start of `ids`.
  void save(const SequenceCache& cache, std::span<const TokenId> ids);
  // The newest state ends a prompt or a reply. A history keeps four of those.
  void mark_end();
  // The ids change from `length` on.
  void rewind(Size length);

 private:
  struct Fetched {
    SequenceCache cache;
    std::vector<std::string> keys;
    Interval left;  // positions; the cache has all blocks before them
    std::vector<std::vector<char>> buffers{};
  };

  void name_blocks(std::span<const TokenId> ids);
  // Of the block that ends at `position`, or of the state there.
  [[nodiscard]] DiskStore::Name name_at(Size position, DiskStore::Kind kind) const;
  [[nodiscard]] Size time_at(Size position) const;

  [[nodiscard]] Size last_state(Interval positions) const;
  bool read_state(SequenceCache& cache, Size position) const;
  bool write(Size position, DiskStore::Kind kind, std::span<const char> bytes);
  bool save_through(const SequenceCache& cache, Size end);
  bool save_block(const SequenceCache& cache, Size end);
  bool save_state(const SequenceCache& cache, Size position);

  std::shared_ptr<DiskStore> store_;
  std::vector<std::string> keys_;
  std::optional<Fetched> fetched_;
  Size stamp_;          // the time of use that its entries get
  Size inherited_ = 0;  // tokens that it did not compute, whose entries are taken to be whole
  Size saved_ = 0;
  Size provisional_ = 0;  // the position of the state that the next one replaces; 0 for none
  int tries_left_ = 4;    // or two histories that do not both fit would evict each other for ever
};

}  // namespace kogia
