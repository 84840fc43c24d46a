#include "cache/disk_store.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <map>

#include "base/digest.h"
#include "base/fail.h"
#include "base/fs/files.h"
#include "base/fs/open_file.h"
#include "base/fs/output.h"
#include "base/fs/private_files.h"

namespace kogia {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view format_line = "kogia cache 1\n";
constexpr std::string_view label_file = "kogia-cache-of.txt";
constexpr std::array<std::string_view, 5> suffixes = {".block", ".state", ".end", ".heat", ".hash"};
constexpr Size digits = 64;
constexpr Size disk_block = 4096;

bool is_digest(std::string_view text) {
  return std::ssize(text) == digits &&
         text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

std::string checksum(const fs::path& path, std::span<const char> bytes) {
  Digest digest = Digest::sha256();
  digest.add(path.filename().native());
  digest.add({bytes.data(), bytes.size()});
  return digest.finish();
}

bool is_same_family(const fs::path& a, const fs::path& b) {
  return a.filename().native().compare(0, DiskStore::family_digits, b.filename().native(), 0,
                                       DiskStore::family_digits) == 0;
}

// One stage's entry is of no use without the others', so they age together. Those that `lead_up` to
// a new entry are as young as that, whatever time another process with the same ids has just set.
void settle_ages(std::vector<StoredEntry>& entries, const fs::path& own,
                 std::span<const std::string> lead_up, Size time) {
  std::map<std::string, Size> latest;
  for (const std::string& key : lead_up) {
    for (const std::string_view suffix : suffixes) latest[key + std::string(suffix)] = time;
  }
  const auto is_kin = [&](const StoredEntry& entry) {
    return is_same_family(entry.path.parent_path(), own);
  };
  for (const StoredEntry& entry : entries) {
    if (!is_kin(entry)) continue;
    Size& used = latest[entry.path.filename()];
    used = std::max(used, entry.used);
  }
  for (StoredEntry& entry : entries) {
    if (is_kin(entry)) entry.used = latest[entry.path.filename()];
  }
}

// A history that began earlier may come to a shared start later. That start must stay younger than
// what others have stored after it.
Size later_use(const fs::path& path, Size time) {
  const std::optional<FileFacts> facts = file_facts(path);
  return facts && facts->modified <= file_time_now() ? std::max(time, facts->modified) : time;
}

void remove_quietly(const fs::path& path) {
  std::error_code ignored;
  fs::remove(path, ignored);
}

Size default_cache_limit(const fs::path& folder) {
  std::error_code error;
  const std::uintmax_t disk = fs::space(nearest_existing(folder), error).capacity;
  return static_cast<Size>(std::min<std::uintmax_t>(disk / 10, 32'000'000'000));
}

}  // namespace

std::vector<fs::path> stored_models(const fs::path& folder) {
  std::vector<fs::path> models = contents_of(folder);
  std::erase_if(models, [](const fs::path& path) {
    return !is_digest(path.filename().native()) || !file_facts(path / label_file);
  });
  return models;
}

std::vector<StoredEntry> stored_entries(const fs::path& model) {
  std::vector<StoredEntry> entries;
  for (fs::path& path : contents_of(model)) {
    const std::string name = path.filename();
    if (!is_digest(name.substr(0, digits))) continue;
    // An earlier version's unfinished entries hold prompts too.
    const std::string suffix = name.substr(digits, name.find(".partial-") - digits);
    const std::optional<FileFacts> facts = file_facts(path);
    if (!facts || std::ranges::count(suffixes, suffix) == 0) continue;
    entries.push_back({std::move(path), round_up(facts->size, disk_block), facts->modified,
                       name.ends_with(suffixes[0])});
  }
  return entries;
}

std::string stored_label(const fs::path& model) {
  std::array<char, 4096> text{};
  std::ifstream file(model / label_file);
  return {text.data(), static_cast<std::size_t>(file.read(text.data(), text.size()).gcount())};
}

void remove_stored_model(const fs::path& model) {
  if (!stored_entries(model).empty()) return;
  remove_quietly(model / label_file);
  remove_quietly(model);
}

DiskStore::DiskStore(fs::path folder, const std::string& identity, std::string label, Size limit,
                     std::function<std::string()> shared_identity)
    : folder_(std::move(folder)),
      unshared_(folder_ / identity),
      shared_identity_(std::move(shared_identity)),
      label_(std::move(label)),
      limit_(limit > 0 ? limit : default_cache_limit(folder_)) {
  follow_identity();
}

void DiskStore::follow_identity() {
  const std::string shared = shared_identity_ ? shared_identity_() : "";
  const fs::path due = shared.empty() ? unshared_ : folder_ / shared;
  if (due == own_) return;
  own_ = due;
  trusted_ = false;
  const bool inherits = !shared.empty() && is_private_folder(unshared_);
  std::error_code taken;
  if (inherits) fs::rename(unshared_, own_, taken);
  try {
    claim_folder();
    if (taken) adopt_entries();
  } catch (const Error&) {
    // The first write meets it again, and reports it.
  }
}

void DiskStore::adopt_entries() const {
  for (const StoredEntry& entry : stored_entries(unshared_)) {
    const fs::path path = own_ / entry.path.filename();
    set_modified(entry.path, later_use(path, entry.used));
    std::error_code ignored;
    fs::rename(entry.path, path, ignored);
  }
  remove_stored_model(unshared_);
}

// A staging lists its home, which for a model's own folder would take long.
void DiskStore::put(const fs::path& path, std::initializer_list<std::string_view> parts,
                    Size time) const {
  const auto write = [&](const fs::path& staged) {
    const OpenFile file(staged);
    for (const std::string_view part : parts) file.append(part);
    set_modified(staged, time);
  };
  replace_file(path, write, {.if_new = FileAccess(), .durable = false, .home = folder_});
}

// Another process may have removed it. Another user could fill a folder of theirs with wrong
// entries.
void DiskStore::claim_folder() {
  if (trusted_ && file_facts(own_ / label_file)) return;
  make_private_folders(own_);
  trusted_ = is_private_folder(own_);
  if (!trusted_)
    fail("cannot write in {}: {}", own_.string(), std::generic_category().message(EACCES));
  if (!file_facts(own_ / label_file)) put(own_ / label_file, {label_}, file_time_now());
}

fs::path DiskStore::path_of(const Name& name) const {
  return own_ / (name.key + std::string(suffixes[static_cast<int>(name.kind)]));
}

bool DiskStore::holds(const Name& name) const { return trusted_ && file_facts(path_of(name)); }

bool DiskStore::touch(const Name& name, Size time) const {
  const fs::path path = path_of(name);
  return trusted_ && set_modified(path, later_use(path, time));
}

void DiskStore::remove(const Name& name) const {
  if (trusted_) remove_quietly(path_of(name));
}

std::span<const char> DiskStore::read(const Name& name, Size bytes,
                                      std::vector<char>& buffer) const {
  if (!holds(name)) return {};
  const fs::path path = path_of(name);
  buffer.resize(format_line.size() + bytes + digits);
  const std::string_view all(buffer.data(), buffer.size());
  const std::span<const char> payload = all.substr(format_line.size(), bytes);
  if (read_whole_file(path, buffer) && all.starts_with(format_line) &&
      all.ends_with(checksum(path, payload))) {
    return payload;
  }
  remove(name);
  return {};
}

void DiskStore::read_ahead(const Name& name) const {
  if (trusted_) read_file_ahead(path_of(name));
}

// Other processes write too, so the folder is counted again after every sixteenth of the limit.
bool DiskStore::make_room(Size bytes, Size time, std::span<const std::string> lead_up) {
  if (used_ && *used_ + bytes <= room_ && uncounted_ < room_ / 16) return true;
  const std::vector<fs::path> models = stored_models(folder_);
  std::vector<StoredEntry> entries;
  for (const fs::path& model : models)
    std::ranges::move(stored_entries(model), std::back_inserter(entries));
  const Size now = file_time_now();
  Size used = 0;
  for (StoredEntry& entry : entries) {
    used += entry.bytes;
    if (entry.used > now) entry.used = 0;  // the clock has been put back
  }
  std::error_code error;
  const fs::space_info disk = fs::space(folder_, error);
  const Size spared = std::min<Size>(static_cast<Size>(disk.capacity / 100), 1'000'000'000);
  room_ = error || disk.capacity == 0
              ? limit_
              : std::min(limit_, used + static_cast<Size>(disk.available) - spared);
  if (used + bytes > room_ && bytes <= room_) {
    settle_ages(entries, own_, lead_up, time);
    std::ranges::sort(entries, {}, &StoredEntry::used);
    for (const StoredEntry& entry : entries) {
      if (used + bytes <= room_ - room_ / 16 || entry.used >= time) break;
      remove_quietly(entry.path);
      used -= entry.bytes;
    }
    for (const fs::path& model : models) {
      if (!is_same_family(model, own_)) remove_stored_model(model);
    }
  }
  used_ = used;
  uncounted_ = 0;
  return used + bytes <= room_;
}

bool DiskStore::write(const Name& name, std::span<const char> bytes, Size time,
                      std::span<const std::string> lead_up) {
  follow_identity();
  const Size size = round_up(std::ssize(format_line) + std::ssize(bytes) + digits, disk_block);
  if (!make_room(size, time, lead_up)) {
    problem_ = room_ < limit_
                   ? fmt::format("the disk of {} is full", folder_.string())
                   : fmt::format("it has reached its limit of {}", readable_bytes(limit_));
    return false;
  }
  const fs::path path = path_of(name);
  try {
    claim_folder();
    put(path, {format_line, {bytes.data(), bytes.size()}, checksum(path, bytes)},
        later_use(path, time));
  } catch (const Error& error) {
    problem_ = error.what();
    used_.reset();
    return false;
  }
  *used_ += size;
  uncounted_ += size;
  problem_.clear();
  return true;
}

}  // namespace kogia
