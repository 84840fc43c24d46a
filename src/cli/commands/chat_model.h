#pragma once

#include <exception>
#include <functional>
#include <optional>

#include "cli/commands/commands.h"
#include "cli/commands/conversation_file.h"
#include "kogia/chat.h"
#include "kogia/generate.h"

namespace kogia::cli {

// As far as it got.
struct Answer {
  Message message;
  std::optional<Finish> finish;  // none after Ctrl-C or a failure
  std::exception_ptr failure;
  Size prompt_tokens = 0;
  Size cached_tokens = 0;
  Size tokens = 0;
  double seconds = 0;  // from the first token to the last
  std::uint64_t seed = 0;
};

// A model that answers transcripts, and reads as little of each again as it can.
class ChatModel {
 public:
  using Show = std::function<void(const ReplyEvent&)>;

  // Checks the chat format before it fetches any weights.
  explicit ChatModel(const ChatArguments& arguments);

  [[nodiscard]] const ChatFormat& format() const { return format_; }
  [[nodiscard]] const Model& model() const { return model_; }

  // Answers the user's last message, whether or not it has an answer. Each `attempt` has a seed of
  // its own.
  Answer answer(const Transcript& transcript, Size attempt, const Show& show);

  // A later prompt may hold the last answer in other tokens than it was written in: without its
  // thinking, for one. This reads it in that form, so that the disk cache has it.
  void store(const Transcript& transcript);

 private:
  [[nodiscard]] ChatPrompt fitting_prompt(const Conversation& conversation) const;
  void write_answer(const ChatPrompt& prompt, ReplyParser& parser, const Show& show,
                    Answer& answer);
  Size resume(std::span<const TokenId> prompt, const ProgressCallback& progress);

  const ChatArguments& arguments_;
  std::filesystem::path folder_;
  Tokenizer tokenizer_;
  ChatFormat format_;
  GenerateOptions options_;
  Model model_;
  Sequence sequence_;
  // A model with windows cannot rewind to just anywhere, and a retry starts from here.
  Sequence before_answer_;
};

}  // namespace kogia::cli
