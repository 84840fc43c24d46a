#include "text/chat/constraints/reply_constraint.h"

#include <algorithm>

#include "text/chat/constraints/call_grammar.h"
#include "text/chat/reply/reply_reader.h"

namespace kogia::chat {
namespace {

// The client's parser checks the calls; this reader only finds them.
std::shared_ptr<const ReplySyntax> unchecked(ReplySyntax syntax) {
  syntax.call_grammar = nullptr;
  return std::make_shared<const ReplySyntax>(std::move(syntax));
}

class ReplyConstraint final : public Constraint {
 public:
  ReplyConstraint(const ReplySyntax& syntax, std::unique_ptr<Constraint> whole,
                  std::optional<Size> thinking_budget)
      : syntax_(unchecked(syntax)),
        reader_(syntax_, {}),
        whole_(std::move(whole)),
        grammar_(syntax.call_grammar),
        budget_(thinking_budget),
        closing_(syntax.tokenizer.encode((syntax.pads_thinking ? "\n" : "") +
                                         std::string(think_close))) {}

  const std::vector<bool>* allowed() override {
    if (must_close()) {
      mask_.assign(syntax_->tokenizer.size(), false);
      mask_[closing_[closed_]] = true;
      return &mask_;
    }
    if (whole_) return whole_->allowed();
    if (call_) {
      mask_ = *call_->allowed();
    } else if (grammar_ && !reader_.answer().open() &&
               std::ssize(reader_.events.message().tool_calls) == syntax_->most_calls) {
      mask_.assign(syntax_->tokenizer.size(), false);
    } else {
      return nullptr;
    }
    for (const TokenId id : syntax_->end_ids) mask_[id] = true;
    return &mask_;
  }

  void accept(TokenId id) override {
    closed_ += must_close() ? 1 : 0;
    if (whole_) whole_->accept(id);
    if (std::ranges::count(syntax_->end_ids, id) > 0) return;
    reader_.push(id);
    reader_.events.take();
    if (grammar_ && !whole_) follow_call(id);
  }

 private:
  [[nodiscard]] bool must_close() const {
    return budget_ && reader_.is_thinking() && closed_ < std::ssize(closing_) &&
           reader_.reasoning_tokens + std::ssize(closing_) >= *budget_ &&
           !reader_.is_inside_character();
  }

  // The token that opens a call is not masked, as the tag may have been a word of a sentence.
  void follow_call(TokenId id) {
    const std::optional<CallReader::Open> open = reader_.answer().open();
    if (call_ && open && open->block == tried_->block) return call_->accept(id);
    call_.reset();
    if (!open || (tried_ && tried_->call == open->call) || reader_.is_inside_character()) return;
    tried_ = open;
    call_ = grammar_->after(reader_.answer().text_from(open->call));
  }

  std::shared_ptr<const ReplySyntax> syntax_;
  ReplyReader reader_;
  std::unique_ptr<Constraint> whole_;
  std::shared_ptr<const CallGrammar> grammar_;
  std::unique_ptr<Constraint> call_;
  std::optional<CallReader::Open> tried_;
  std::optional<Size> budget_;
  std::vector<TokenId> closing_;
  Size closed_ = 0;  // of those tokens
  std::vector<bool> mask_;
};

}  // namespace

std::shared_ptr<Constraint> reply_constraint(const ReplySyntax& syntax,
                                             std::unique_ptr<Constraint> whole,
                                             std::optional<Size> thinking_budget) {
  if (!syntax.thinks) thinking_budget.reset();
  const bool follows_calls = !whole && syntax.call_grammar && !syntax.end_ids.empty();
  if (!thinking_budget && !follows_calls) return whole;
  return std::make_shared<ReplyConstraint>(syntax, std::move(whole), thinking_budget);
}

}  // namespace kogia::chat
