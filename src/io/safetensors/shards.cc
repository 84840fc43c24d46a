#include "io/safetensors/shards.h"

#include <algorithm>
#include <cstdio>
#include <set>
#include <string>

#include "base/fail.h"
#include "base/fs/files.h"
#include "io/safetensors/safetensors.h"

namespace kogia {
namespace {

namespace fs = std::filesystem;

bool is_present(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

void check_is_folder(const fs::path& folder) {
  std::error_code error;
  const fs::directory_iterator listing(folder, error);
  if (!error) return;
  if (error != std::errc::not_a_directory) {
    fail("cannot open the checkpoint folder {}: {}", folder.string(), error.message());
  }
  fail("{} is a file; give the folder that holds config.json and the weights", folder.string());
}

// Without an index, a name such as model-00001-of-00003.safetensors still tells of the others.
void add_numbered_siblings(std::set<std::string>& names) {
  constexpr std::size_t tail = std::string_view("-00001-of-00003.safetensors").size();
  const std::string first = *names.begin();
  if (first.size() <= tail) return;
  const std::string stem = first.substr(0, first.size() - tail);
  unsigned number = 0;
  unsigned count = 0;
  if (std::sscanf(first.c_str() + stem.size(), "-%5u-of-%5u", &number, &count) != 2) return;
  for (unsigned i = 1; number > 0 && i <= std::min(count, 99999U); ++i) {
    names.insert(fmt::format("{}-{:05}-of-{:05}.safetensors", stem, i, count));
  }
}

[[noreturn]] void explain_no_weights(const fs::path& folder) {
  for (const std::string_view ending : {".bin", ".pt", ".pth", ".ckpt"}) {
    if (const auto pickles = names_ending(folder, ending); !pickles.empty()) {
      fail(
          "{} has only pickled weights ({}), which can run code when loaded; convert them to "
          "safetensors, for example with transformers' save_pretrained",
          folder.string(), *pickles.begin());
    }
  }
  fail("{} has no weights: expected model.safetensors, or shards and their index", folder.string());
}

}  // namespace

std::set<std::string> names_ending(const fs::path& folder, std::string_view ending) {
  std::set<std::string> names;
  for (const fs::path& entry : contents_of(folder)) {
    const std::string name = entry.filename().string();
    if (name.ends_with(ending) && !name.starts_with('.')) names.insert(name);
  }
  return names;
}

bool has_shards(const fs::path& folder) {
  if (!names_ending(folder, ".safetensors").empty()) return true;
  const fs::path index = folder / shard_index_file;
  try {
    return is_present(index) &&
           is_present(folder / *read_shard_index(index, index.string()).begin());
  } catch (const Error&) {
    return false;  // a damaged index matters only to those who open the shards
  }
}

std::vector<fs::path> find_shards(const fs::path& folder) {
  check_is_folder(folder);
  std::set<std::string> names = names_ending(folder, ".safetensors");
  const fs::path index = folder / shard_index_file;
  if (names.contains(single_weights_file)) {
    names = {single_weights_file};
  } else if (is_present(index)) {
    names = read_shard_index(index, index.string());
  } else if (names.empty()) {
    explain_no_weights(folder);
  } else {
    add_numbered_siblings(names);
  }
  std::vector<fs::path> shards;
  for (const std::string& name : names) {
    shards.push_back(folder / name);
    if (!is_present(shards.back())) {
      fail("shard {:.1000} is missing; download it again, for example with `kogia pull`",
           shards.back().string());
    }
  }
  return shards;
}

}  // namespace kogia
