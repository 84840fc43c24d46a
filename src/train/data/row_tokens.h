#pragma once

// What a row asks and answers, as a model reads it. docs/training-data.md lists the forms.

#include <optional>

#include "kogia/chat.h"
#include "train/data/rows.h"

namespace kogia {

// Whether it has messages, and so needs a chat format.
bool is_conversation(const Row& row);
Row prompt_field(const Row& row);
// With the second part that Alpaca's, Dolly's and SQuAD's rows have.
std::string prompt_text(const Row& row);
Row completion_field(const Row& row);

// As ChatFormat's constructor, but none for a model that has no format.
std::optional<ChatFormat> find_chat_format(const std::filesystem::path& model,
                                           const Tokenizer& tokenizer,
                                           const std::filesystem::path& replacement);

class RowTokenizer {
 public:
  // Without `wraps_text`, or without a format, a prompt that is text is continued as it stands.
  // Otherwise it is a user's message.
  RowTokenizer(Tokenizer tokenizer, std::optional<ChatFormat> format, bool wraps_text)
      : tokenizer_(std::move(tokenizer)), format_(std::move(format)), wraps_text_(wraps_text) {}

  [[nodiscard]] const Tokenizer& tokenizer() const { return tokenizer_; }

  // From `messages`, from `prompt` and `completion`, or from `text`.
  [[nodiscard]] std::vector<Transcript> replies(const Row& row) const;
  // The same with its `chosen` or its `rejected` for a completion.
  [[nodiscard]] std::vector<Transcript> compared(const Row& row, std::string_view which) const;
  // All before the last reply, with the ids that end one. It has no constraint. `thinks` turns
  // reasoning on, if the format has it.
  [[nodiscard]] ChatPrompt prompt(const Row& row, bool thinks = false) const;
  // With what the tokenizer puts before a text.
  [[nodiscard]] std::vector<TokenId> plain(std::string_view text) const;

 private:
  [[nodiscard]] bool is_chat(const Row& row) const;
  [[nodiscard]] std::vector<Transcript> completed(const Row& row, const Row& completion,
                                                  const Row& rival) const;
  [[nodiscard]] Transcript continued(const Row& row, std::string_view prompt,
                                     std::string_view completion) const;

  Tokenizer tokenizer_;
  std::optional<ChatFormat> format_;
  bool wraps_text_;
};

}  // namespace kogia
