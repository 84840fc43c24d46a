#include "chat/reply_rules.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "chat/argument_rules.h"
#include "chat/json_text.h"
#include "chat/markup_rules.h"
#include "chat/tidy.h"

namespace kogia::chat {
namespace {

bool forces_call(const Conversation& conversation) {
  return conversation.tool_choice == ToolChoice::required ||
         conversation.tool_choice == ToolChoice::named;
}

class ReplyRules {
 public:
  ReplyRules(const Conversation& conversation, const ReplySyntax& syntax, const CallStyle* style,
             Grammar& grammar)
      : conversation_(conversation), syntax_(syntax), style_(style), grammar_(grammar) {}

  Rule reply() {
    const Rule padding = grammar_.repeat(grammar_.literal("\n"), 0, syntax_.pads_thinking ? 2 : 0);
    const Rule rest =
        grammar_.sequence({text_.text_without({think_close}), text_.markup(think_close), padding});
    if (syntax_.opening == Opening::thinking) return grammar_.sequence({rest, answer()});
    if (syntax_.opening == Opening::answer) return answer();
    return grammar_.sequence(
        {grammar_.optional(grammar_.sequence({text_.markup(think_open), rest})), answer()});
  }

 private:
  [[nodiscard]] bool is(CallStyle::Kind kind) const { return style_->kind == kind; }

  Rule answer() {
    const bool json = conversation_.response_format != ResponseFormat::text;
    if (syntax_.most_calls == 0) return json ? json_answer() : text_answer();
    if (is(CallStyle::Kind::bare) && syntax_.answer_begun && forces_call(conversation_)) {
      fail("this model's calls are whole answers, so one that has been begun cannot be a call");
    }
    const Rule block = calls();
    const Rule after_text = grammar_.sequence({text_.markup(style_->gap), block});
    const Rule alone = is(CallStyle::Kind::dsml) || syntax_.answer_begun ? after_text : block;
    if (forces_call(conversation_)) return alone;
    if (json) return grammar_.choice({json_answer(), alone});
    if (is(CallStyle::Kind::bare)) return grammar_.choice({text_answer(), alone});
    return grammar_.sequence({text_answer(), grammar_.optional(block)});
  }

  Rule text_answer() {
    if (is(CallStyle::Kind::bare)) return text_.run_not_starting({style_->opener}, "");
    return text_.text_without({style_->opener});
  }

  Rule json_answer() {
    try {
      return grammar_.json(ordered_value(conversation_.response_schema));
    } catch (const Error& error) {
      fail("the response's schema: {}", error.what());
    }
  }

  Rule calls() {
    std::vector<Rule> tools;
    const Rule after_name = text_.markup(style_->after_name);
    ArgumentRules arguments(grammar_, text_, *style_);
    for (const Tool* tool : all_tools(conversation_)) {
      if (conversation_.tool_choice == ToolChoice::named && tool->name != conversation_.named_tool)
        continue;
      tools.push_back(grammar_.sequence({grammar_.literal(tool->name), after_name,
                                         arguments.of(*tool, forces_call(conversation_))}));
    }
    const Rule call = grammar_.sequence({text_.markup(style_->before_name), grammar_.choice(tools),
                                         text_.markup(style_->after_arguments)});
    return grammar_.sequence(
        {text_.markup(style_->open),
         text_.joined(call, style_->between, syntax_.most_calls > 1 ? Grammar::unbounded : 0),
         text_.markup(style_->close)});
  }

  const Conversation& conversation_;
  const ReplySyntax& syntax_;
  const CallStyle* style_;
  Grammar& grammar_;
  MarkupRules text_{grammar_, syntax_.tokenizer};
};

}  // namespace

bool needs_constraint(const Conversation& conversation) {
  if (conversation.response_format != ResponseFormat::text) return true;
  const std::vector<const Tool*> tools = all_tools(conversation);
  if (tools.empty()) return false;
  return conversation.tool_choice != ToolChoice::automatic || !conversation.parallel_calls ||
         std::any_of(tools.begin(), tools.end(),
                     [](const Tool* tool) { return is_always_held(*tool); });
}

std::unique_ptr<Constraint> reply_constraint(const Conversation& conversation,
                                             const ReplySyntax& syntax, const CallStyle* style,
                                             std::shared_ptr<const TokenIndex> index) {
  Grammar grammar(std::move(index));
  return grammar.constraint(ReplyRules(conversation, syntax, style, grammar).reply());
}

}  // namespace kogia::chat
