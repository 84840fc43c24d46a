#include "io/hub/store.h"

#include <fstream>

#include "base/fs/output.h"
#include "base/fs/staging.h"
#include "io/hub/names.h"

namespace kogia::hub {

namespace fs = std::filesystem;

Store::Store(const fs::path& cache, std::string repository)
    : folder_(cache / ("models--" + repository.replace(repository.find('/'), 1, "--"))) {}

fs::path Store::snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

fs::path Store::headers(const std::string& commit) const { return folder_ / "headers" / commit; }

fs::path Store::blob(const std::string& hash) const { return folder_ / "blobs" / hash; }

fs::path Store::partial_blob(const std::string& hash) const { return blob(hash + ".incomplete"); }

fs::path Store::lock(const std::string& hash) const {
  return folder_.parent_path() / ".locks" / folder_.filename() / (hash + ".lock");
}

std::optional<std::string> Store::commit_of(const std::string& revision) const {
  if (is_hash(revision)) return revision;
  std::string commit;
  std::ifstream(folder_ / "refs" / revision) >> commit;
  return is_hash(commit) ? std::optional(commit) : std::nullopt;
}

bool Store::has(const std::string& commit, std::string_view file) const {
  return size_on_disk(snapshot(commit) / file) >= 0;
}

bool Store::known_absent(const std::string& commit, std::string_view file) const {
  return size_on_disk(folder_ / ".no_exist" / commit / file) >= 0;
}

void Store::set_commit(const std::string& revision, const std::string& commit) const {
  // To huggingface_hub, a ref without its snapshot is damage.
  fs::create_directories(snapshot(commit));
  if (commit_of(revision) != commit) write(folder_ / "refs" / revision, commit);
}

void Store::link(const fs::path& entry, const fs::path& target) const {
  const fs::path relative = target.lexically_relative(entry.parent_path());
  if (std::error_code absent; fs::read_symlink(entry, absent) == relative) return;
  fs::create_directories(entry.parent_path());
  const Staging staging(folder_);
  const fs::path staged = staging.folder() / entry.filename();
  fs::create_symlink(relative, staged);
  staging.publish(staged, entry);
}

void Store::write(const fs::path& file, std::string_view bytes) const {
  fs::create_directories(file.parent_path());
  replace_text(file, bytes, {.home = folder_});
}

void Store::mark_absent(const std::string& commit, std::string_view file) const {
  if (known_absent(commit, file)) return;
  const OpenFile marker(folder_ / ".no_exist" / commit / file);
}

FileNames files_under(const fs::path& folder) {
  FileNames names;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (size_on_disk(entry->path()) >= 0) names.insert(entry->path().lexically_relative(folder));
  }
  return names;
}

Size size_on_disk(const fs::path& file) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(file, error);
  return error ? -1 : static_cast<Size>(size);
}

}  // namespace kogia::hub
