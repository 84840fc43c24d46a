#pragma once

// The folder that a run writes. Files get their names only once they are whole and on the disk.

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fs/file_access.h"
#include "base/fs/open_file.h"
#include "io/adapter/peft_names.h"

namespace kogia {

namespace run_file {
constexpr std::string_view model = "model.safetensors";
constexpr std::string_view adapter = adapter_weights_file;
constexpr std::string_view adapter_config = adapter_config_file;
constexpr std::string_view config = "config.json";
constexpr std::string_view generation_config = "generation_config.json";
constexpr std::string_view tokenizer = "tokenizer.json";
constexpr std::string_view tokenizer_config = "tokenizer_config.json";
constexpr std::string_view recipe = "recipe.toml";
constexpr std::string_view metrics = "metrics.jsonl";
constexpr std::string_view report = "report.html";
constexpr std::string_view record = "training-state/run.json";
constexpr std::string_view state = "training-state/state.bin";
}  // namespace run_file

// Files by their paths within a folder.
using NamedTexts = std::map<std::string, std::string, std::less<>>;

// What `folder` has beside its tokenizer's two files to name special tokens and to say how a chat
// is written, as paths within it.
std::vector<std::string> chat_format_files(const std::filesystem::path& folder);

class RunFolder {
 public:
  // Changes nothing on the disk. A folder that a run has used is locked from here on.
  explicit RunFolder(const std::filesystem::path& path);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] bool has(std::string_view name) const;
  // Whether it is missing, empty, or left by a run that died before it had begun.
  [[nodiscard]] bool is_unused() const;
  // Whether a run would replace or remove this file.
  [[nodiscard]] bool owns(const std::filesystem::path& file) const;

  // Fails if it would replace this file, or one in this folder.
  void check_spares(const std::filesystem::path& input) const;
  // Fails if it would replace files that are not a run's. Those of `tokenizer`, which the run will
  // write back unchanged, may be there.
  void check_replaces_only_a_run(const std::filesystem::path& tokenizer) const;

  // Makes the folder and locks it.
  void claim();
  // Removes what a run writes, and nothing else. Files that are about to be `rewritten` stay until
  // then, since they may be inputs. What is published later has the removed files' permissions.
  void clear(const NamedTexts& rewritten);
  // Hands them on to the two files that are written by other means.
  void restore_permissions();

  // As replace_file.
  void publish(std::string_view name,
               const std::function<void(const std::filesystem::path&)>& write);
  void publish_text(std::string_view name, std::string_view text);

 private:
  std::filesystem::path path_;
  std::optional<OpenFile> lock_;
  std::map<std::filesystem::path, std::optional<FileAccess>> cleared_;
};

}  // namespace kogia
