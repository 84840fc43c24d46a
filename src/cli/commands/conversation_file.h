#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fs/private_files.h"
#include "kogia/chat.h"

namespace kogia::cli {

// The last four are in the order of ReasoningEffort.
constexpr std::array<std::string_view, 6> think_settings = {"off",    "on",   "low",
                                                            "medium", "high", "max"};
// Why `origin` cannot take this setting; empty if it is one of those.
std::string think_problem(std::string_view setting, std::string_view origin);
// An empty one leaves the format's default.
void apply_think(std::string_view setting, Conversation& conversation);

// All that decides a chat's prompt, so that a reopened one gets the same tokens.
struct Transcript {
  std::string system;
  std::string think;              // empty for the format's default
  std::vector<Message> messages;  // the user's and the assistant's, in turn

  [[nodiscard]] bool awaits_answer() const { return messages.size() % 2 == 1; }
};

// The file that a chat is kept in. It need not exist yet.
class ConversationFile {
 public:
  // A place that cannot be written is an Error now, and not after the first answer.
  explicit ConversationFile(const std::filesystem::path& path);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] bool is_blank() const { return !seen_ || seen_->size == 0; }

  // Refuses whatever `write` would lose.
  [[nodiscard]] Transcript read() const;
  // Refuses to replace what another program has written since.
  void write(const Transcript& transcript);

 private:
  std::filesystem::path path_;
  std::optional<FileFacts> seen_;
};

}  // namespace kogia::cli
