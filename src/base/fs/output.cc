#include "base/fs/output.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <utility>

#include "base/ascii.h"
#include "base/fs/staging.h"

namespace kogia {

namespace fs = std::filesystem;

namespace {

// Standard output or standard error, if `path` is where that goes; otherwise -1.
int standard_stream_at(const fs::path& path) {
  struct stat named {};
  if (stat(path.c_str(), &named) != 0) return -1;
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat open {};
    if (fstat(stream, &open) == 0 && open.st_dev == named.st_dev && open.st_ino == named.st_ino) {
      return stream;
    }
  }
  return -1;
}

}  // namespace

void check_writable(const fs::path& folder, const fs::path& out) {
  writing(out, [&] { const Staging trial(nearest_existing(folder)); });
}

void check_not_input(const fs::path& out, std::span<const fs::path> inputs) {
  for (const fs::path& input : inputs) {
    if (std::error_code absent;
        fs::is_regular_file(out, absent) && fs::equivalent(input, out, absent)) {
      fail("writing {} would replace the input {}: choose another name", out.string(),
           input.string());
    }
  }
}

void check_outside_hub_cache(const fs::path& out) {
  std::error_code absent;
  for (std::string above; const fs::path& part : fs::canonical(out, absent)) {
    if (above.starts_with("models--") && (part == "blobs" || part == "snapshots")) {
      fail("{} is a download in the hub's cache: choose another name", out.string());
    }
    above = part;
  }
}

fs::path output_target(const fs::path& out) {
  return writing(out, [&] {
    const fs::file_status status = fs::status(out);  // which refuses a loop of links
    if (!out.has_filename() || (fs::exists(status) && !fs::is_regular_file(status))) {
      fail("'{}' is not a regular file: give the name of one", out.string());
    }
    fs::path target = fs::absolute(out);
    while (fs::is_symlink(target)) target = target.parent_path() / fs::read_symlink(target);
    target = fs::weakly_canonical(target);
    check_outside_hub_cache(target);
    if (fs::exists(target) && access(target.c_str(), W_OK) != 0) throw_file_error(target);
    check_writable(target.parent_path(), out);
    return target;
  });
}

void replace_file(const fs::path& path, const std::function<void(const fs::path&)>& write,
                  const ReplaceOptions& options) {
  writing(path, [&] {
    const fs::path folder = fs::absolute(path).parent_path();
    const Staging staging(options.home.empty() ? folder : options.home);
    const fs::path staged = staging.folder() / path.filename();
    const OpenFile file(staged);
    write(staged);
    const std::optional<FileAccess> old = file_access(path);
    if (const auto& access = old ? old : options.if_new)
      set_file_access(file.descriptor(), *access);
    if (options.durable) file.sync();
    staging.publish(staged, path);
    if (options.durable) sync_folder(folder);
  });
}

void replace_text(const fs::path& path, std::string_view text, const ReplaceOptions& options) {
  replace_file(
      path, [&](const fs::path& staged) { OpenFile(staged).write(0, text); }, options);
}

NamedOutput::NamedOutput(fs::path path, const FileKind& kind, std::span<const fs::path> inputs)
    : path_(std::move(path)), kind_(kind) {
  check_not_input(path_, inputs);
  if (!is_stream()) check_kind(output_target(path_));
}

bool NamedOutput::is_standard_output() const {
  std::error_code absent;
  return standard_stream_at(path_) == STDOUT_FILENO && fs::canonical(path_, absent) != "/dev/null";
}

bool NamedOutput::is_stream() const {
  std::error_code absent;
  const fs::file_status status = fs::status(path_, absent);
  return fs::is_fifo(status) || fs::is_character_file(status) || standard_stream_at(path_) >= 0;
}

void NamedOutput::check_kind(const fs::path& target) const {
  if (!fs::exists(target) || fs::is_empty(target)) return;
  std::string head(4096, 0);
  head.resize(std::ifstream(target).read(head.data(), std::ssize(head)).gcount());
  const bool is_text = !head.empty() && head.find('\0') == std::string::npos;
  if (is_text && (lower_ascii(without_byte_order_mark(head)).starts_with(kind_.start) ||
                  lower_ascii(target.extension().native()) == kind_.extension)) {
    return;
  }
  fail("{} exists and is not {}, so it is left as it is: choose another name", path_.string(),
       kind_.name);
}

void NamedOutput::write(std::string_view text) const {
  writing(path_, [&] {
    if (is_stream()) {
      // Opened anew, a standard stream would lose its place in a file.
      const int own = standard_stream_at(path_);
      const int stream = own >= 0 ? dup(own) : open(path_.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY);
      return OpenFile(stream, path_).append(text);
    }
    const fs::path target = output_target(path_);
    check_kind(target);  // something may have come meanwhile
    fs::create_directories(target.parent_path());
    replace_text(target, text);
  });
}

}  // namespace kogia
