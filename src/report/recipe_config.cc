#include <algorithm>

#include "base/fs/staging.h"
#include "kogia/summary.h"
#include "report/candidates.h"

namespace kogia {

bool is_recipe(std::string_view name) {
  const std::filesystem::path path(name);
  if (std::error_code unreadable; exists(path, unreadable))
    return path.extension() == ".toml" && !is_directory(path);
  const std::string first = split_overrides(name)[0];
  return first.ends_with(".toml") || std::ranges::count(built_in_recipes(), first) > 0;
}

RecipeConfig::RecipeConfig(std::string_view name) {
  const Candidate candidate = read_candidate(std::string(name), {});
  refuse_unused_overrides({candidate}, Match::none);
  const auto staging = std::make_shared<Staging>(std::filesystem::temp_directory_path());
  folder_ = staging;
  path_ = staging->folder() / "config.json";
  OpenFile(path_).write(0, untrained_config(candidate.recipe, candidate.recipe.vocabulary));
}

}  // namespace kogia
