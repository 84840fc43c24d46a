#include <algorithm>

#include "base/fail.h"
#include "base/fs/private_files.h"
#include "base/fs/staging.h"
#include "cache/file_hashes.h"
#include "cache/sequence_cache.h"
#include "kogia/cache.h"

namespace kogia {
namespace {

// A folder that is not there yet is an empty cache, but one that cannot be read is not.
std::vector<std::filesystem::path> checked_models(const std::filesystem::path& folder) {
  std::error_code error;
  const std::filesystem::directory_iterator probe(folder, error);
  if (error && error != std::errc::no_such_file_or_directory)
    fail("cannot read {}: {}", folder.string(), error.message());
  return stored_models(folder);
}

}  // namespace

std::filesystem::path default_cache_folder() { return user_cache_folder() / "kogia"; }

std::vector<CachedPrompts> list_cache(const std::filesystem::path& folder) {
  std::vector<CachedPrompts> list;
  for (const std::filesystem::path& model : checked_models(folder)) {
    CachedPrompts prompts{stored_label(model)};
    for (const StoredEntry& entry : stored_entries(model)) {
      prompts.tokens += entry.is_block ? tokens_per_block : 0;
      prompts.bytes += entry.bytes;
      prompts.last_used = std::max(prompts.last_used, entry.used / 1'000'000'000);
    }
    if (prompts.bytes > 0) list.push_back(prompts);
  }
  std::ranges::sort(list, std::greater{}, &CachedPrompts::last_used);
  return list;
}

std::int64_t clear_cache(const std::filesystem::path& folder) {
  Size bytes = 0;
  for (const std::filesystem::path& model : checked_models(folder)) {
    for (const StoredEntry& entry : stored_entries(model)) {
      std::error_code error;
      bytes += std::filesystem::remove(entry.path, error) ? entry.bytes : 0;
      if (error) fail("cannot remove {}: {}", entry.path.string(), error.message());
    }
    remove_stored_model(model);
  }
  remove_abandoned_stagings(folder);
  if (const std::filesystem::path hashes = hashes_folder(folder); !stored_models(hashes).empty()) {
    clear_cache(hashes);
    std::error_code ignored;
    std::filesystem::remove(hashes, ignored);
  }
  return bytes;
}

}  // namespace kogia
