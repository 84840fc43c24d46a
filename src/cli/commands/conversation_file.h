#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/fs/private_files.h"
#include "kogia/chat.h"

namespace kogia::cli {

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
