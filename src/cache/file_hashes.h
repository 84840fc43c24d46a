#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>

#include "base/digest.h"
#include "base/fs/mapping.h"
#include "cache/disk_store.h"

namespace kogia {

inline constexpr Size small_file_bytes = 16 << 20;

// Adds all of a small file, and samples of a large one.
void add_samples(Digest& digest, const MappedFile& file);

// Where a cache folder keeps the hashes of files.
std::filesystem::path hashes_folder(const std::filesystem::path& cache_folder);

// Names for what a model's files hold. A large file is hashed in the background, once for each
// inode and time of change: the cache folder keeps its hash, and how far an unfinished one has got.
class FileHashes {
 public:
  // A file's hash is a chain over pieces of this size.
  static constexpr Size usual_piece = 128 << 20;

  FileHashes(std::span<const std::unique_ptr<MappedFile>> files,
             const std::filesystem::path& cache_folder, Size piece = usual_piece);
  FileHashes(const FileHashes&) = delete;
  FileHashes& operator=(const FileHashes&) = delete;
  ~FileHashes();

  // For these very files, as they were opened.
  [[nodiscard]] const std::string& stamp() const { return stamp_; }
  // For all copies of them. Empty while it is being found, which this starts, and for good if they
  // may no longer hold what they were opened with.
  std::string contents();
  void wait();

 private:
  struct File {
    const MappedFile* mapped;
    FileFacts facts;                             // at which `hash` holds, or is to be found
    std::chrono::steady_clock::time_point seen;  // when it had those facts, or later
    std::string hash{};                          // empty until it is found
    std::string first_hash{};                    // of what it was opened with
  };

  bool find_hashes(bool in_background);
  std::string hash_of(const File& file, bool in_background);

  std::vector<File> files_;
  Size piece_;
  std::string stamp_;
  std::optional<DiskStore> records_;  // if a file is large
  bool has_failed_ = false;
  std::atomic<bool> working_{false};  // the thread has all of the above
  std::atomic<bool> stopping_{false};
  std::thread thread_;
};

}  // namespace kogia
