#include "io/hub/download.h"

#include <algorithm>
#include <set>
#include <thread>
#include <vector>

#include "base/digest.h"
#include "base/fail.h"
#include "base/fs/files.h"
#include "base/fs/open_file.h"

namespace kogia::hub {
namespace {

namespace fs = std::filesystem;

// Takes the number of one file's bytes that are here.
using FileReport = std::function<void(Size)>;

Size bytes_here(const Store& store, const RemoteFile& file) {
  if (is_complete(store, file)) return file.size;
  return std::clamp<Size>(size_on_disk(store.partial_blob(file.hash)), 0, file.size);
}

void check_space(const Store& store, Size needed) {
  const fs::path folder = nearest_existing(store.folder() / "blobs");
  const auto available = static_cast<Size>(fs::space(folder).available);
  if (needed > available) {
    fail("the download needs {} and {} has {} free: make room, or set HF_HOME to a larger disk",
         readable_bytes(needed), folder.string(), readable_bytes(available));
  }
}

// Completes the partial blob. If its hash is right it becomes the blob, and if not it is deleted.
bool complete_and_verify(Remote& remote, const Store& store, const RemoteFile& file,
                         const FileReport& report) {
  const OpenFile partial(store.partial_blob(file.hash));
  Digest digest = file.hash.size() == 64 ? Digest::sha256() : Digest::git_blob(file.size);
  const Size kept = bytes_here(store, file);
  Size size = 0;
  for (std::vector<char> buffer(1 << 20);; report(kept)) {
    const std::string_view bytes = partial.read(size, buffer);
    if (bytes.empty()) break;
    digest.add(bytes);
    size += std::ssize(bytes);
  }
  remote.read(file, size, file.size, [&](std::string_view bytes) {
    partial.write(size, bytes);
    digest.add(bytes);
    size += std::ssize(bytes);
    report(size);
  });
  if (digest.finish() != file.hash) {
    fs::remove(store.partial_blob(file.hash));
    return false;
  }
  partial.publish(store.blob(file.hash));
  return true;
}

void download_blob(Remote& remote, const Store& store, const RemoteFile& file,
                   const FileReport& report) {
  const OpenFile lock(store.lock(file.hash));
  while (!lock.try_lock()) {  // another process is at it, so its progress is ours
    report(bytes_here(store, file));
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  if (is_complete(store, file)) return;
  if (bytes_here(store, file) < std::ssize(file.start)) {
    OpenFile(store.partial_blob(file.hash)).write(0, file.start);
  }
  const bool resumed = bytes_here(store, file) > 0;
  if (complete_and_verify(remote, store, file, report)) return;
  // The damage may have been in the part from an earlier run.
  if (resumed && complete_and_verify(remote, store, file, report)) return;
  fail(
      "{} arrived with another hash than the hub's {}, and was discarded: try again, and check "
      "any mirror or proxy",
      file.name, file.hash);
}

}  // namespace

bool is_complete(const Store& store, const RemoteFile& file) {
  return size_on_disk(store.blob(file.hash)) == file.size;
}

void download_blobs(Remote& remote, const Store& store, std::span<const RemoteFile> files,
                    const Report& report) {
  struct Missing {
    const RemoteFile* file;
    Size here;
  };
  std::vector<Missing> missing;
  std::set<std::string_view> hashes;
  Size done = 0;
  Size total = 0;
  for (const RemoteFile& file : files) {
    if (is_complete(store, file) || !hashes.insert(file.hash).second) continue;
    missing.push_back({&file, bytes_here(store, file)});
    done += missing.back().here;
    total += file.size;
  }
  check_space(store, total - done);
  for (Missing& blob : missing) {
    const FileReport report_file = [&](Size here) {
      done += here - blob.here;
      blob.here = here;
      report(done, total);
    };
    report_file(blob.here);
    download_blob(remote, store, *blob.file, report_file);
    report_file(blob.file->size);
  }
}

}  // namespace kogia::hub
