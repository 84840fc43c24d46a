#include "cache/file_hashes.h"

#include <algorithm>

#include "base/fail.h"
#include "base/fs/streamed_reads.h"

namespace kogia {
namespace {

constexpr Size records_limit = 32 << 20;  // for 8,192 files

// The hash of a file's first `bytes`.
struct HashRecord {
  Size bytes = 0;
  std::array<char, 64> hash{};
};

// Any write moves a file's change time, which no program can set back. The samples are for file
// systems that keep no such time.
std::string stamp_of_file(const MappedFile& file, const FileFacts& facts, Size piece) {
  Digest digest = Digest::sha256();
  digest.add(fmt::format("{} {} {} {} {}\n", facts.size, facts.modified, facts.changed, facts.inode,
                         piece));
  add_samples(digest, file);
  return digest.finish();
}

// Until the file system's clock moves on, a write would not change a file's times.
void await_next_tick(const FileFacts& facts, std::chrono::steady_clock::time_point seen,
                     const std::atomic<bool>& stopping) {
  constexpr std::chrono::milliseconds nap(20);
  const bool whole_seconds = facts.changed % 1'000'000'000 == 0;
  const auto next_tick = seen + (whole_seconds ? 100 : 1) * nap;
  while (std::chrono::steady_clock::now() < next_tick && !stopping)
    std::this_thread::sleep_for(nap);
}

// False if it was stopped.
bool hash_piece(const MappedFile& file, Size end, HashRecord& record,
                const std::atomic<bool>& stopping) {
  Digest digest = Digest::sha256();
  digest.add({record.hash.data(), record.hash.size()});
  const bool was_cached = seems_cached(file.bytes().data() + (record.bytes + end) / 2);
  std::string buffer;
  for (Size at = record.bytes; at < end; at += std::ssize(buffer)) {
    if (stopping) return false;
    buffer.resize(std::min<Size>(end - at, 1 << 20));
    file.read(at, std::ssize(buffer), reinterpret_cast<std::byte*>(buffer.data()));
    digest.add(buffer);
  }
  // A model that is larger than memory has better uses for it.
  if (!was_cached) file.release_cache(record.bytes, end - record.bytes);
  std::ranges::copy(digest.finish(), record.hash.begin());
  record.bytes = end;
  return true;
}

}  // namespace

void add_samples(Digest& digest, const MappedFile& file) {
  constexpr Size samples = 16;
  const Size size = std::ssize(file.bytes());
  const Size count = size <= small_file_bytes ? 1 : samples;
  std::string bytes(size <= small_file_bytes ? size : 4096, 0);
  for (Size i = 0; i < count; ++i) {
    file.read(size / count * i, std::ssize(bytes), reinterpret_cast<std::byte*>(bytes.data()));
    digest.add(bytes);
  }
}

std::filesystem::path hashes_folder(const std::filesystem::path& cache_folder) {
  return cache_folder / "hashes";
}

FileHashes::FileHashes(std::span<const std::unique_ptr<MappedFile>> files,
                       const std::filesystem::path& cache_folder, Size piece)
    : piece_(piece) {
  for (const auto& file : files) {
    files_.push_back({file.get(), file->facts(), std::chrono::steady_clock::now()});
    stamp_ += stamp_of_file(*file, file->facts(), piece_);
    if (file->facts().size > small_file_bytes && !records_)
      records_.emplace(hashes_folder(cache_folder), std::string(64, '0'), "hashes", records_limit);
  }
}

FileHashes::~FileHashes() {
  stopping_ = true;
  wait();
}

void FileHashes::wait() {
  if (thread_.joinable()) thread_.join();
}

// Empty if it was stopped, the file has changed, or a large file would have to be read in the
// foreground.
std::string FileHashes::hash_of(const File& file, bool in_background) {
  const MappedFile& mapped = *file.mapped;
  const Size size = file.facts.size;
  const bool large = size > small_file_bytes;
  const DiskStore::Name name{large ? stamp_of_file(mapped, file.facts, piece_) : "",
                             DiskStore::Kind::hash};
  std::vector<char> buffer;
  HashRecord record;
  while (record.bytes < size) {
    // Another process may be at it too.
    if (large && records_->touch(name, file_time_now())) {
      HashRecord stored;
      std::ranges::copy(records_->read(name, sizeof stored, buffer),
                        reinterpret_cast<char*>(&stored));
      if (stored.bytes > record.bytes) record = stored;
      if (record.bytes >= size) break;
    }
    if (large && !in_background) return {};
    if (large) await_next_tick(file.facts, file.seen, stopping_);
    if (!hash_piece(mapped, std::min(size, record.bytes + piece_), record, stopping_)) return {};
    mapped.check_unchanged();
    if (mapped.facts_now() != file.facts) return {};
    if (large) {
      records_->write(name, {reinterpret_cast<const char*>(&record), sizeof record},
                      file_time_now(), {});
    }
  }
  return {record.hash.begin(), record.hash.end()};
}

// A link or a new name moves a file's change time as a write does. Only a hash from before can
// tell them apart.
bool FileHashes::find_hashes(bool in_background) {
  bool found = true;
  try {
    for (File& file : files_) {
      if (const FileFacts now = file.mapped->facts_now(); now != file.facts) {
        has_failed_ |= file.first_hash.empty();
        file.facts = now;
        file.seen = std::chrono::steady_clock::now();
        file.hash.clear();
      }
      if (file.hash.empty() && !has_failed_ && !stopping_) file.hash = hash_of(file, in_background);
      if (file.first_hash.empty()) file.first_hash = file.hash;
      has_failed_ |= !file.hash.empty() && file.hash != file.first_hash;
      found &= !file.hash.empty();
    }
  } catch (const std::exception&) {
    has_failed_ = true;
  }
  return found && !has_failed_;
}

std::string FileHashes::contents() {
  if (working_ || has_failed_) return {};
  wait();
  std::string all;
  if (find_hashes(false)) {
    for (const File& file : files_) all += file.hash;
  } else if (!has_failed_) {
    working_ = true;
    try {
      thread_ = std::thread([this] {
        find_hashes(true);
        working_ = false;
      });
    } catch (const std::system_error&) {
      working_ = false;  // the next call tries again
    }
  }
  return all;
}

}  // namespace kogia
