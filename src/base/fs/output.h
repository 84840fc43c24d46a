#pragma once

// How every command writes a file. Failures are Errors that name it.

#include <filesystem>
#include <functional>
#include <span>
#include <string_view>

#include "base/fail.h"
#include "base/fs/file_access.h"

namespace kogia {

// The file system's own errors name a staging and the library's calls.
template <class Work>
auto writing(const std::filesystem::path& out, const Work& work) {
  try {
    return work();
  } catch (const std::filesystem::filesystem_error& error) {
    fail("cannot write {}: {}", out.string(), error.code().message());
  }
}

// Checks for before the work.

// That something can be made in `folder`, or where it would be. `out` is for the message.
void check_writable(const std::filesystem::path& folder, const std::filesystem::path& out);
// That `out` is none of `inputs` by any name.
void check_not_input(const std::filesystem::path& out,
                     std::span<const std::filesystem::path> inputs);
// Other programs trust what a hub's cache holds.
void check_outside_hub_cache(const std::filesystem::path& out);
// The regular file that a user's name for an output leads to, through any links. It need not exist,
// and it may be written.
std::filesystem::path output_target(const std::filesystem::path& out);

struct ReplaceOptions {
  std::optional<FileAccess> if_new{};  // without it, the umask decides
  bool durable = true;                 // on the disk before it gets its name
  std::filesystem::path home{};        // of the staging, if not the file's own folder
};

// A reader, or a run after a crash, finds the old file or the whole new one, which has the old
// one's permissions. A link is itself replaced. `write` makes the file at the path that it gets.
void replace_file(const std::filesystem::path& path,
                  const std::function<void(const std::filesystem::path&)>& write,
                  const ReplaceOptions& options = {});
void replace_text(const std::filesystem::path& path, std::string_view text,
                  const ReplaceOptions& options = {});

// Text files that begin with `start`, in either case, or have the extension.
struct FileKind {
  std::string_view name;
  std::string_view start;
  std::string_view extension;
};
constexpr FileKind html_file{"an HTML page", "<!doctype html", ".html"};

// A text output that the user has named: a new file, one that is empty or of the same kind, a pipe,
// a terminal or standard output. The constructor refuses all else, and changes nothing.
class NamedOutput {
 public:
  NamedOutput(std::filesystem::path path, const FileKind& kind,
              std::span<const std::filesystem::path> inputs = {});

  [[nodiscard]] bool is_standard_output() const;
  void write(std::string_view text) const;

 private:
  [[nodiscard]] bool is_stream() const;
  void check_kind(const std::filesystem::path& target) const;

  std::filesystem::path path_;
  FileKind kind_;
};

}  // namespace kogia
