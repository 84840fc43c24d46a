#include "cache/stored_history.h"

#include <algorithm>
#include <utility>

#include "base/digest.h"
#include "base/fs/private_files.h"
#include "cache/cache_size.h"

namespace kogia {
namespace {

using Kind = DiskStore::Kind;

constexpr Size kept_ends = 4;

Interval rows_between(const CacheStream& stream, Interval tokens) {
  return {tokens.begin / stream.stride, tokens.end / stream.stride};
}

void visit_block(const SequenceCache& cache, Size end, const SequenceCache::Visit& visit) {
  for (const CacheStream& stream : cache.streams()) {
    if (!stream.forgets())
      cache.visit_rows(stream, rows_between(stream, {end - tokens_per_block, end}), visit);
  }
}

// The runs of bytes that an entry stands for, which visit_all(visit) goes through.
struct EntryRuns {
  template <class VisitAll>
  explicit EntryRuns(const VisitAll& visit_all) {
    visit_all([&](std::span<std::byte> run) { size += std::ssize(runs.emplace_back(run)); });
  }

  std::vector<std::span<std::byte>> runs;
  Size size = 0;
};

template <class VisitAll>
std::vector<char> gathered(const PagePool& pages, const VisitAll& visit_all) {
  const EntryRuns entry(visit_all);
  std::vector<char> bytes(entry.size);
  pages.gather(entry.runs, reinterpret_cast<std::byte*>(bytes.data()));
  return bytes;
}

template <class VisitAll>
bool scatter(const DiskStore& store, const DiskStore::Name& name, std::vector<char>& buffer,
             const PagePool& pages, const VisitAll& visit_all) {
  const EntryRuns entry(visit_all);
  const char* const bytes = store.read(name, entry.size, buffer).data();
  if (bytes != nullptr) pages.scatter(reinterpret_cast<const std::byte*>(bytes), entry.runs);
  return bytes != nullptr;
}

}  // namespace

StoredHistory::StoredHistory(std::shared_ptr<DiskStore> store)
    : store_(std::move(store)), stamp_(file_time_now()) {}

void StoredHistory::name_blocks(std::span<const TokenId> ids) {
  while ((std::ssize(keys_) + 1) * tokens_per_block <= std::ssize(ids)) {
    Digest digest = Digest::sha256();
    if (!keys_.empty()) digest.add(keys_.back());
    digest.add({reinterpret_cast<const char*>(&ids[keys_.size() * tokens_per_block]),
                tokens_per_block * sizeof(TokenId)});
    keys_.push_back(digest.finish());
  }
}

DiskStore::Name StoredHistory::name_at(Size position, Kind kind) const {
  return {keys_[position / tokens_per_block - 1], kind};
}

// Later entries count as older, so a history is evicted from its end and never by itself.
Size StoredHistory::time_at(Size position) const { return stamp_ - position; }

Size StoredHistory::last_state(Interval positions) const {
  Size at = positions.end;
  while (at > positions.begin && !store_->holds(name_at(at, Kind::state)) &&
         !store_->holds(name_at(at, Kind::end))) {
    at -= tokens_per_block;
  }
  return at;
}

void StoredHistory::find_blocks(const SequenceCache& cache, std::span<const TokenId> prompt) {
  name_blocks(prompt);
  const Size start = cache.length() / tokens_per_block * tokens_per_block;
  Size end = start;
  while (end < last_boundary(std::ssize(prompt)) &&
         store_->holds(name_at(end + tokens_per_block, Kind::block))) {
    end += tokens_per_block;
  }
  if (cache.has_state()) end = last_state({start, end});
  if (end <= cache.length()) return fetched_.reset();
  const bool goes_on = fetched_ && fetched_->cache.length() == cache.length();
  const Size done = goes_on ? std::min(end, fetched_->left.begin) : start;
  const Size last = done / tokens_per_block - 1;
  if (done > start && fetched_->keys[last] == keys_[last]) {
    fetched_->keys = keys_;
    fetched_->left = {done, end};
  } else {
    fetched_ = Fetched{cache, keys_, {start, end}};
  }
}

Size StoredHistory::next_fetch(const ThreadPool& pool) const {
  if (!fetched_ || fetched_->left.begin == fetched_->left.end) return 0;
  constexpr double bytes_per_thread = 4 << 20;
  const double block = cache_bytes_per_token(fetched_->cache.streams()) * tokens_per_block;
  const auto blocks = static_cast<Size>(std::clamp(bytes_per_thread / (block + 1), 1.0, 32.0));
  return std::min(fetched_->left.end,
                  fetched_->left.begin + blocks * pool.threads() * tokens_per_block);
}

void StoredHistory::fetch(Size until, ThreadPool& pool) {
  if (!fetched_) return;
  SequenceCache& cache = fetched_->cache;
  Interval& left = fetched_->left;
  const Interval tokens{left.begin, std::clamp(until, left.begin, left.end)};
  if (tokens.begin == tokens.end) return;
  for (const CacheStream& stream : cache.streams()) {
    if (!stream.forgets()) cache.own_rows(stream, rows_between(stream, tokens));
  }
  const auto block_before = [&](Size end) {
    return DiskStore::Name{fetched_->keys[end / tokens_per_block - 1], Kind::block};
  };
  const Size ahead = 8 * tokens_per_block * pool.threads();
  fetched_->buffers.resize(pool.threads());
  std::vector<char> whole((tokens.end - tokens.begin) / tokens_per_block);
  pool.for_each(std::ssize(whole), [&](Size i, int thread) {
    const Size end = tokens.begin + (i + 1) * tokens_per_block;
    // Or the disk would have only one small read for each thread, and none while they hash.
    if (end + ahead <= left.end) store_->read_ahead(block_before(end + ahead));
    whole[i] = scatter(*store_, block_before(end), fetched_->buffers[thread], cache.pool(),
                       [&](const auto& visit) { visit_block(cache, end, visit); })
                   ? 1
                   : 0;
  });
  left.begin += (std::ranges::find(whole, 0) - whole.begin()) * tokens_per_block;
  if (left.begin < tokens.end) left.end = left.begin;  // at a damaged block
  if (left.begin == left.end) fetched_->buffers.clear();
}

bool StoredHistory::read_state(SequenceCache& cache, Size position) const {
  for (const CacheStream& stream : cache.streams()) {
    if (stream.forgets()) cache.own_rows(stream, stream.live_rows(position));
  }
  const auto visit_all = [&](const auto& visit) {
    for (const CacheStream& stream : cache.streams()) {
      if (stream.forgets()) cache.visit_rows(stream, stream.live_rows(position), visit);
    }
  };
  std::vector<char> buffer;
  return scatter(*store_, name_at(position, Kind::state), buffer, cache.pool(), visit_all) ||
         scatter(*store_, name_at(position, Kind::end), buffer, cache.pool(), visit_all);
}

void StoredHistory::restore(SequenceCache& cache, std::span<const TokenId> prompt, ThreadPool& pool,
                            const ProgressCallback& progress) {
  const Size held = inherited_ = cache.length();
  const Size start = held / tokens_per_block * tokens_per_block;
  // In forks, so that a damaged entry or an interruption leaves the sequence as it was.
  find_blocks(cache, prompt);
  if (!fetched_) return;
  for (const Interval& left = fetched_->left;; fetch(next_fetch(pool), pool)) {
    progress({"restoring", Progress::Unit::tokens, left.begin, left.end});
    if (left.begin == left.end) break;
  }
  for (Size end = fetched_->left.end; end > held; end -= tokens_per_block) {
    if (cache.has_state()) end = last_state({start, end});
    SequenceCache whole = fetched_->cache;
    if (end > held && (!cache.has_state() || read_state(whole, end))) {
      whole.jump(inherited_ = end);
      cache = std::move(whole);
      return;
    }
  }
}

bool StoredHistory::write(Size position, Kind kind, std::span<const char> bytes) {
  return store_->write(name_at(position, kind), bytes, time_at(position),
                       std::span(keys_).first(position / tokens_per_block));
}

bool StoredHistory::save_block(const SequenceCache& cache, Size end) {
  if (end <= inherited_ && store_->touch(name_at(end, Kind::block), time_at(end))) return true;
  const auto visit_all = [&](const auto& visit) { visit_block(cache, end, visit); };
  return write(end, Kind::block, gathered(cache.pool(), visit_all));
}

bool StoredHistory::save_state(const SequenceCache& cache, Size position) {
  const bool periodic = position % cache.snapshot_interval() == 0;
  const Kind kind = periodic ? Kind::state : Kind::end;
  const bool known = store_->touch(name_at(position, kind), time_at(position));
  if (known && position <= inherited_) return true;
  const auto visit_all = [&](const auto& visit) { cache.visit_state(position, visit); };
  if (!write(position, kind, gathered(cache.pool(), visit_all))) return false;
  if (provisional_ > 0) store_->remove(name_at(provisional_, Kind::end));
  provisional_ = periodic || known ? 0 : position;  // a known one may be another history's end
  return true;
}

bool StoredHistory::save_through(const SequenceCache& cache, Size end) {
  const std::vector<Size> snapshots = cache.snapshots();
  for (Size at = saved_ + tokens_per_block; at <= end;
       saved_ = std::exchange(at, at + tokens_per_block)) {
    if (!save_block(cache, at)) return false;
    const bool periodic = at % cache.snapshot_interval() == 0;
    if ((periodic || at == end) && std::ranges::binary_search(snapshots, at)) {
      if (!save_state(cache, at)) return false;
    } else if (periodic && cache.has_state()) {
      std::ignore = store_->touch(name_at(at, Kind::state), time_at(at));
    }
  }
  return true;
}

void StoredHistory::save(const SequenceCache& cache, std::span<const TokenId> ids) {
  const Size end = last_boundary(cache.length());
  if (tries_left_ == 0 || end <= saved_) return;
  name_blocks(ids.first(end));
  // Others may have been used since this began. As the newest again, it can take their room.
  while (!save_through(cache, end) && --tries_left_ > 0) {
    stamp_ = file_time_now();
    inherited_ = std::max(inherited_, std::exchange(saved_, 0));
  }
}

void StoredHistory::mark_end() {
  provisional_ = 0;
  for (Size at = saved_, ends = 0; at > 0; at -= tokens_per_block) {
    const DiskStore::Name name = name_at(at, Kind::end);
    if (store_->touch(name, time_at(at)) && ++ends > kept_ends) store_->remove(name);
  }
}

void StoredHistory::rewind(Size length) {
  keys_.resize(std::min<Size>(std::ssize(keys_), length / tokens_per_block));
  saved_ = std::min(saved_, std::ssize(keys_) * tokens_per_block);
  inherited_ = std::min(inherited_, length);
  if (provisional_ > saved_) provisional_ = 0;
}

}  // namespace kogia
