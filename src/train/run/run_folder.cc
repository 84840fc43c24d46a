#include "train/run/run_folder.h"

#include <algorithm>
#include <array>

#include "base/fs/files.h"
#include "base/fs/output.h"
#include "io/chat_files.h"

namespace kogia {

namespace fs = std::filesystem;

namespace {

constexpr std::string_view lock_name = "training-state/lock";

// In the order of removal, which at any moment leaves an unused folder or a run that can resume.
// The record is written last, so those before it show that a run has begun.
constexpr std::array own_files = {
    run_file::state,  run_file::model,     run_file::adapter,          run_file::metrics,
    run_file::report, run_file::record,    run_file::config,           run_file::adapter_config,
    run_file::recipe, run_file::tokenizer, run_file::tokenizer_config, run_file::generation_config};

std::vector<std::string> owned_in(const fs::path& folder) {
  std::vector<std::string> names = chat_format_files(folder);
  // The files behind a linked folder are another model's, and only the link is this one's.
  for (std::string& name : names) {
    const fs::path above = fs::path(name).parent_path();
    if (!above.empty() && fs::is_symlink(folder / above)) name = above;
  }
  names.insert(names.begin(), own_files.begin(), own_files.end());
  return names;
}

}  // namespace

std::vector<std::string> chat_format_files(const fs::path& folder) {
  std::vector<std::string> names;
  for (const char* name : chat_settings_files) {
    if (fs::exists(folder / name)) names.emplace_back(name);
  }
  for (const fs::path part : {encoder_folder, named_templates_folder}) {
    for (const fs::path& file : contents_of(folder / part)) {
      if (is_template_or_encoder(part / file.filename())) names.push_back(part / file.filename());
    }
  }
  return names;
}

RunFolder::RunFolder(const fs::path& path) : path_(path) {
  if (path.empty()) fail("training needs an output folder: give --out");
  if (const fs::path above = nearest_existing(path); !fs::is_directory(above)) {
    fail("{} is a file, and --out needs a folder", above.string());
  }
  if (has(lock_name)) claim();
  check_writable(path, path);
}

bool RunFolder::has(std::string_view name) const { return fs::exists(path_ / name); }

bool RunFolder::is_unused() const {
  if (!fs::exists(path_)) return true;
  const fs::path marker = path_ / fs::path(lock_name).parent_path();
  if (!has(lock_name)) {
    return std::all_of(fs::directory_iterator(path_), {},
                       [&](const fs::directory_entry& entry) { return entry.path() == marker; }) &&
           !has(run_file::record);
  }
  return std::none_of(own_files.begin(), std::ranges::find(own_files, run_file::record) + 1,
                      [&](std::string_view name) { return has(name); });
}

bool RunFolder::owns(const fs::path& file) const {
  return std::ranges::any_of(owned_in(path_), [&](std::string_view name) {
    std::error_code missing;
    return fs::equivalent(file, path_ / name, missing);
  });
}

void RunFolder::check_spares(const fs::path& input) const {
  std::vector<fs::path> files = contents_of(input);
  files.push_back(input);
  for (const std::string& name : owned_in(path_)) check_not_input(path_ / name, files);
}

void RunFolder::check_replaces_only_a_run(const fs::path& tokenizer) const {
  // Without its training-state, a run is known by the two files that other models lack.
  const bool holds_run =
      has(lock_name) || has(run_file::record) || (has(run_file::recipe) && has(run_file::metrics));
  const bool has_tokenizer =
      !tokenizer.empty() && (owns(tokenizer) || owns(tokenizer / run_file::tokenizer));
  for (const std::string& name : owned_in(path_)) {
    if (!has(name)) continue;
    check_outside_hub_cache(path_);
    const bool is_tokenizers = name == run_file::tokenizer || name == run_file::tokenizer_config ||
                               std::ranges::count(own_files, name) == 0;
    if (holds_run || (has_tokenizer && is_tokenizers)) continue;
    fail("{} holds no run, and a new one would replace its {}: move that, or give another --out",
         path_.string(), name);
  }
}

void RunFolder::claim() {
  if (lock_) return;
  if (!lock_.emplace(path_ / lock_name).try_lock()) {
    fail("another run is training in {}: wait for it, or give another --out", path_.string());
  }
}

void RunFolder::clear(const NamedTexts& rewritten) {
  for (const std::string& name : owned_in(path_)) {
    if (rewritten.contains(name)) continue;
    cleared_[name] = file_access(path_ / name);
    fs::remove(path_ / name);
  }
  sync_folder((path_ / lock_name).parent_path());
  sync_folder(path_);
}

void RunFolder::restore_permissions() {
  if (std::optional<FileAccess>& access = cleared_[run_file::metrics]) {
    access->mode |= FileAccess().mode;  // it is written in place
    publish_text(run_file::metrics, "");
  }
  if (cleared_[run_file::report]) {
    publish_text(run_file::report, "<!DOCTYPE html>\n<p>This run has no report yet.</p>\n");
  }
}

void RunFolder::publish(std::string_view name, const std::function<void(const fs::path&)>& write) {
  replace_file(path_ / name, write, {.if_new = cleared_[name]});
}

void RunFolder::publish_text(std::string_view name, std::string_view text) {
  fs::create_directories((path_ / name).parent_path());
  replace_text(path_ / name, text, {.if_new = cleared_[name]});
}

}  // namespace kogia
