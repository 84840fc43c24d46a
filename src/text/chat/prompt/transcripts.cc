// Each reply is learned after the very prompt that the server would give the model for it.

#include "text/chat/prompt/transcripts.h"

#include <algorithm>

#include "base/fail.h"

namespace kogia::chat {
namespace {

using Ids = std::vector<TokenId>;

// Data sets have it beside the content or in it. A format that cannot think gets it as text.
void place_reasoning(Message& message, const Renderer& format) {
  const std::string_view text = trimmed_start(message.content, white_space);
  const std::size_t close = text.find(think_close);
  if (format.thinks && message.reasoning.empty() && text.starts_with(think_open) &&
      close != std::string_view::npos) {
    message.reasoning = trimmed(text.substr(0, close).substr(think_open.size()), white_space);
    message.content = std::string(trimmed_start(text.substr(close + think_close.size()), "\n"));
  } else if (!format.thinks && !message.reasoning.empty()) {
    message.content =
        fmt::format("{}\n{}\n{}\n\n{}", think_open, std::exchange(message.reasoning, ""),
                    think_close, message.content);
  }
}

class Transcriber {
 public:
  Transcriber(const RenderIds& render, const Renderer& format, const Tokenizer& tokenizer,
              std::span<const TokenId> end_ids)
      : render_(render), format_(format), tokenizer_(tokenizer), end_ids_(end_ids) {}

  // The conversation's messages from `first` on are the assistant's.
  void add_reply(Conversation conversation, Size first) {
    const Message& last = conversation.messages.back();
    const std::string_view thought = trimmed(last.reasoning, white_space);
    conversation.thinking = !thought.empty();
    Conversation asked = conversation;
    asked.messages.resize(first);
    asked.ending = Ending::reply;
    const Ids prompt = render_(asked);
    conversation.ending = Ending::closed;
    Ids ids = render_(conversation);

    // R1's template drops every thought, even the last.
    const std::string opening = tokenizer_.decode(prompt);
    const std::string text = tokenizer_.decode(ids);
    const bool has_thought = text.find(thought) != std::string::npos;
    if ((!text.starts_with(opening) || !has_thought) && last.tool_calls.empty() &&
        !last.content.empty()) {
      conversation.ending = Ending::prefill;
      ids = render_(conversation);
    } else if (!has_thought) {
      fail("the chat format has no place for the reasoning of message {}", first + 1);
    }
    const Size begin = std::ranges::mismatch(prompt, ids).in2 - ids.begin();
    const Size end = close_turn(ids, begin);
    keep(std::move(ids), {begin - tokens_within(std::span(prompt).first(begin)), end});
  }

  std::vector<Transcript> transcripts;

 private:
  // Gives the end of what is learned. A turn that only the next one ends gets its token here.
  Size close_turn(Ids& ids, Size begin) const {
    Size end = std::ssize(ids);
    while (end > begin && std::ranges::count(end_ids_, ids[end - 1]) == 0) --end;
    if (end == begin) {
      if (end_ids_.empty()) fail("neither the chat format nor the tokenizer can end a reply");
      ids.push_back(end_ids_[0]);
      return std::ssize(ids);
    }
    for (Size bytes = 0; bytes < format_.learned_after_end && end < std::ssize(ids);)
      bytes += std::ssize(tokenizer_.bytes(ids[end++]));
    ids.resize(end);
    return end;
  }

  // Of the prompt's last tokens, those that the template marks as generated.
  [[nodiscard]] Size tokens_within(std::span<const TokenId> prompt) const {
    Size count = 0;
    for (Size bytes = 0; bytes < format_.learned_of_opening && count + 1 < std::ssize(prompt);)
      bytes += std::ssize(tokenizer_.bytes(prompt[prompt.size() - ++count]));
    return count;
  }

  // It joins the transcript before it, unless the format has rewritten that.
  void keep(Ids ids, Interval learned) {
    const auto goes_on = [&](const Ids& before) {
      return std::ssize(before) <= learned.begin &&
             std::equal(before.begin(), before.end(), ids.begin());
    };
    if (transcripts.empty() || !goes_on(transcripts.back().ids)) transcripts.emplace_back();
    Transcript& own = transcripts.back();
    own.is_reply.resize(learned.begin, 0);
    own.is_reply.resize(learned.end, 1);
    own.ids = std::move(ids);
  }

  const RenderIds& render_;
  const Renderer& format_;
  const Tokenizer& tokenizer_;
  std::span<const TokenId> end_ids_;
};

}  // namespace

std::vector<Transcript> transcripts_of(const Conversation& conversation, Size first,
                                       const RenderIds& render, const Renderer& format,
                                       const Tokenizer& tokenizer,
                                       std::span<const TokenId> end_ids) {
  const std::vector<Message>& all = conversation.messages;
  const auto is_reply = [&](Size i) {
    return i < std::ssize(all) && all[i].role == ChatRole::assistant;
  };
  Transcriber transcriber(render, format, tokenizer, end_ids);
  Conversation so_far = conversation;
  so_far.messages.clear();
  for (Size i = 0, turn = 0; i < std::ssize(all); ++i) {
    so_far.messages.push_back(all[i]);
    if (!is_reply(i)) {
      turn = i + 1;
      continue;
    }
    place_reasoning(so_far.messages.back(), format);
    // A greeting answers no prompt.
    if (i >= first && turn > 0 && !is_reply(i + 1)) transcriber.add_reply(so_far, turn);
  }
  return std::move(transcriber.transcripts);
}

}  // namespace kogia::chat
