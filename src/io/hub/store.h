#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/integers.h"
#include "io/hub/listing.h"

namespace kogia::hub {

// One repository's part of the cache, laid out as huggingface_hub lays it out:
//
//   models--OWNER--NAME/blobs/HASH               contents, verified
//                       blobs/HASH.incomplete    the start of a download
//                       snapshots/COMMIT/FILE    a relative link to a blob
//                       .no_exist/COMMIT/FILE    empty: that commit has no such file
//                       refs/REVISION            a commit
//   .locks/models--OWNER--NAME/HASH.lock         held while a blob is downloaded
//
// Only kogia has `headers/COMMIT/FILE`: a header file for weights that are not here, or a link.
class Store {
 public:
  Store(const std::filesystem::path& cache, std::string repository);

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  [[nodiscard]] std::filesystem::path snapshot(const std::string& commit) const;
  [[nodiscard]] std::filesystem::path headers(const std::string& commit) const;
  [[nodiscard]] std::filesystem::path blob(const std::string& hash) const;
  [[nodiscard]] std::filesystem::path partial_blob(const std::string& hash) const;
  [[nodiscard]] std::filesystem::path lock(const std::string& hash) const;

  // The commit that a revision was last seen at.
  [[nodiscard]] std::optional<std::string> commit_of(const std::string& revision) const;
  [[nodiscard]] bool has(const std::string& commit, std::string_view file) const;
  [[nodiscard]] bool known_absent(const std::string& commit, std::string_view file) const;

  // Each of these takes effect in one step, whatever other processes are doing.
  void set_commit(const std::string& revision, const std::string& commit) const;
  void link(const std::filesystem::path& entry, const std::filesystem::path& target) const;
  void write(const std::filesystem::path& file, std::string_view bytes) const;
  void mark_absent(const std::string& commit, std::string_view file) const;

 private:
  std::filesystem::path folder_;
};

// At any depth, without links that lead nowhere.
FileNames files_under(const std::filesystem::path& folder);

// -1 if there is no such file.
Size size_on_disk(const std::filesystem::path& file);

}  // namespace kogia::hub
