#pragma once

#include <memory>
#include <string>
#include <vector>

#include "text/chat/reply/call_reader.h"
#include "text/chat/reply/reply_events.h"

namespace kogia::chat {

// Parts a reply's thinking from its answer. It reads text, not ids, so a tag counts however it is
// tokenized.
class ReplyReader {
 public:
  ReplyReader(std::shared_ptr<const ReplySyntax> syntax, std::vector<std::string> stop_strings);

  void push(TokenId id);
  void finish(bool cut_short);

  [[nodiscard]] bool is_thinking() const { return phase_ == Phase::thinking; }
  [[nodiscard]] bool is_inside_character() const { return !TextStream(stream_).finish().empty(); }
  [[nodiscard]] const CallReader& answer() const { return answer_; }

  ReplyEvents events;
  Size reasoning_tokens = 0;

 private:
  using Pieces = std::vector<CallReader::Piece>;

  enum class Phase : std::uint8_t {
    start,  // where thinking can be opened
    thinking,
    before_answer,
    after_budget,  // the answer, though the model may think on and close its thought again
    answer,
    finished,
  };

  [[nodiscard]] bool is_silent(TokenId id) const;
  [[nodiscard]] bool admits(const CallReader::Piece& piece, Size calls_before) const;
  // These are false if they must wait for more text.
  bool read_before_answer();
  bool read_thought();
  bool read_after_budget();
  void add_thought(Pieces pieces);
  void settle_draft(bool meant);
  void add_answer(Pieces pieces);

  std::shared_ptr<const ReplySyntax> syntax_;
  TextStream stream_;
  CallReader thought_;
  CallReader answer_;
  Phase phase_;
  bool met_budget_ = false;
  std::string held_;  // it may begin a think tag
  std::string_view lead_;
  Pieces draft_;  // of the thought, from its first call on
};

}  // namespace kogia::chat
