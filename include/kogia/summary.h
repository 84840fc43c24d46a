#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace kogia {

struct ModelSummary {
  struct Layer {
    std::string attention;     // "GQA, 9 heads on 3", "MLA, 16 heads, latent 512", ...
    std::string feed_forward;  // "dense", "6 of 256 experts, and shared", ...
  };
  struct Storage {
    std::string format;  // "BF16", "FP8", ...
    std::int64_t parameters = 0;
    std::int64_t bytes = 0;  // with scales
  };

  std::string family;
  std::int64_t vocabulary = 0;
  std::int64_t width = 0;
  std::int64_t context = 0;
  std::int64_t residual_streams = 1;
  std::vector<Layer> layers;
  std::int64_t parameters = 0;         // without drafters (MTP)
  std::int64_t active_parameters = 0;  // all but the experts that a token does not choose
  std::vector<Storage> formats;
  bool from_config = false;  // no weights are here, so `formats` is what the config names
};

// Describes a checkpoint folder, a GGUF model or a config.json, and reads no weights.
ModelSummary summarize(const std::filesystem::path& path);

// Whether `path` stands for a GGUF model: a file, any of its parts, or a folder with only that.
bool is_gguf(const std::filesystem::path& path);

// Whether `name` is a TOML file or a built-in recipe, with or without overrides after commas, as in
// "v4,model.layers=8". Any other file or folder of that name comes first.
bool is_recipe(std::string_view name);

// The model that a recipe would train, as a temporary config.json for `summarize` and `plan`.
class RecipeConfig {
 public:
  explicit RecipeConfig(std::string_view name);

  // The file lasts as long as this or a copy does.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::shared_ptr<const void> folder_;
  std::filesystem::path path_;
};

}  // namespace kogia
