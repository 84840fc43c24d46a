#include <algorithm>
#include <array>
#include <limits>
#include <list>
#include <mutex>
#include <nlohmann/json.hpp>
#include <set>

#include "base/fail.h"
#include "kogia/chat.h"
#include "text/chat/constraints/call_grammar.h"
#include "text/chat/constraints/opener_ban.h"
#include "text/chat/constraints/reply_constraint.h"
#include "text/chat/constraints/reply_rules.h"
#include "text/chat/prompt/normalize.h"
#include "text/chat/prompt/prefill.h"
#include "text/chat/prompt/transcripts.h"
#include "text/chat_template.h"

namespace kogia {
namespace chat {
namespace {

// The model's format, and then the one for conversations with tools, if it has two.
std::vector<std::unique_ptr<Renderer>> choose_renderers(const std::filesystem::path& model,
                                                        const Tokenizer& tokenizer,
                                                        const std::filesystem::path& replacement) {
  std::vector<std::unique_ptr<Renderer>> chosen;
  if (replacement.extension() == ".json" || replacement.extension() == ".py") {
    chosen.push_back(encoder_renderer(read_encoder_texts(replacement), tokenizer, replacement));
  } else if (!replacement.empty()) {
    chosen.push_back(template_renderer(read_template_file(replacement), template_tokens(model),
                                       tokenizer, replacement));
  } else if (std::optional<EncoderTexts> texts = encoder_texts(model)) {
    chosen.push_back(encoder_renderer(std::move(*texts), tokenizer, model));
  } else {
    const std::map<std::string, std::string> sources = chat_templates(model);
    for (const char* name : {default_template_name, "tool_use"}) {
      if (!sources.contains(name)) continue;
      chosen.push_back(
          template_renderer(sources.at(name), template_tokens(model), tokenizer,
                            fmt::format("the {} chat template of {}", name, model.string())));
    }
    if (chosen.empty() && !sources.empty()) {
      fail(
          "{} has no chat template named default, but one named {:.100}; --chat-template FILE "
          "chooses one",
          model.string(), sources.begin()->first);
    }
  }
  if (!chosen.empty()) return chosen;
  fail(
      "{} has no chat template and no encoding/*.py, so it may be a base model, which only "
      "continues text; --chat-template FILE gives it a chat format",
      model.string());
}

void allow_calls(const Conversation& conversation, const CallStyle& style, KeyOrder order,
                 ReplySyntax& syntax) {
  const bool named = conversation.tool_choice == ToolChoice::named;
  const std::set<std::string> allowed(conversation.allowed_tools.begin(),
                                      conversation.allowed_tools.end());
  for (const Tool* tool : all_tools(conversation)) {
    if (named ? tool->name != conversation.named_tool
              : !allowed.empty() && !allowed.contains(tool->name))
      continue;
    Tool& allowed_tool = syntax.tools[tool->name] = *tool;
    // A grammar asks for the arguments in the order in which the model has seen them.
    if (order != KeyOrder::given && !tool->parameters.empty())
      allowed_tool.parameters = spaced_json(ordered_value(tool->parameters, order).dump()).value();
  }
  if (!syntax.tools.empty() && conversation.tool_choice != ToolChoice::none) {
    syntax.most_calls =
        named || !conversation.parallel_calls ? 1 : std::numeric_limits<Size>::max();
  }
  const bool json = conversation.response_format != ResponseFormat::text;
  syntax.calls_alone = style.is_bare() || json;
  // Reserved markup is read even where it can only be dropped.
  const bool always_markup = !syntax.calls_alone && style.reserved;
  if (syntax.most_calls > 0 || always_markup) syntax.calls = &style;
}

}  // namespace

// One of a model's formats, with what its replies' constraints share.
class Variant {
 public:
  Variant(const Tokenizer& tokenizer, std::unique_ptr<Renderer> its_renderer)
      : renderer(std::move(its_renderer)), tokenizer_(tokenizer), end_ids_(renderer->end_ids) {
    const std::optional<TokenId> end = tokenizer.end_of_text();
    if (end && std::ranges::count(end_ids_, *end) == 0) end_ids_.push_back(*end);
    if (const CallStyle* style = renderer->calls) {
      opener_ban_ = std::make_shared<const OpenerBan>(tokenizer, style->opener, style->is_bare());
    }
  }

  [[nodiscard]] ChatPrompt prompt(const Conversation& conversation, Size most_tokens) const {
    Conversation normal = normalized(conversation, *renderer);
    const auto [prefill, rendering] = render(normal);

    ReplySyntax syntax{.tokenizer = tokenizer_,
                       .end_ids = end_ids_,
                       .opening = rendering.opening,
                       .answer_begun = !prefill.answer.empty(),
                       .answer_lead = prefill.reaches_answer ? "" : renderer->answer_lead,
                       .thinks = renderer->thinks,
                       .pads_thinking = renderer->pads_thinking};
    if (renderer->calls != nullptr)
      allow_calls(normal, *renderer->calls, rendering.schema_order, syntax);
    std::unique_ptr<Constraint> whole;
    if (has_fixed_form(normal)) {
      whole = fixed_form(normal, syntax, index(true));
    } else {
      syntax.thinking_budget = normal.thinking_budget;
      if (syntax.most_calls == 0 && (syntax.calls != nullptr || !syntax.tools.empty()))
        whole = OpenerBan::constraint(opener_ban_);
    }
    // Even beside a fixed form, the parser needs it to check calls and to type their values. It
    // reads a call's text, so it cannot share the rules of `whole`, which ask for control tokens.
    if (syntax.most_calls > 0)
      syntax.call_grammar =
          std::make_shared<CallGrammar>(syntax, forces_call(normal), index(false));
    ChatPrompt prompt{rendering.text.ids(tokenizer_, most_tokens), end_ids_,
                      reply_constraint(syntax, std::move(whole), normal.thinking_budget), nullptr};
    prompt.syntax = std::make_shared<const ReplySyntax>(std::move(syntax));
    return prompt;
  }

  [[nodiscard]] std::vector<Transcript> transcripts(const Conversation& whole, Size first) const {
    const auto ids_of = [this](const Conversation& conversation) {
      Conversation normal = normalized(conversation, *renderer);
      return render(normal).second.text.ids(tokenizer_);
    };
    return transcripts_of(whole, first, ids_of, *renderer, tokenizer_, end_ids_);
  }

  std::unique_ptr<Renderer> renderer;

 private:
  [[nodiscard]] std::pair<Prefill, Rendering> render(Conversation& normal) const {
    const Prefill prefill = take_prefill(normal, *renderer);
    Rendering rendering = renderer->render(normal);
    append_prefill(prefill, *renderer, rendering);
    return {prefill, std::move(rendering)};
  }

  // Each is made for its first constraint, since many users never need one.
  std::shared_ptr<const TokenIndex> index(bool without_controls) const {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<const TokenIndex>& index = indexes_[without_controls ? 1 : 0];
    if (index) return index;
    std::vector<TokenId> controls;
    for (TokenId id = 0; without_controls && id < tokenizer_.size(); ++id) {
      if (tokenizer_.is_control(id)) controls.push_back(id);
    }
    return index = index_tokens(tokenizer_, controls, end_ids_);
  }

  Tokenizer tokenizer_;
  std::vector<TokenId> end_ids_;
  std::shared_ptr<const OpenerBan> opener_ban_;
  mutable std::mutex mutex_;
  mutable std::array<std::shared_ptr<const TokenIndex>, 2> indexes_;
};

}  // namespace chat

struct ChatFormat::Parts {
  std::list<chat::Variant> variants;  // the last is for tools

  [[nodiscard]] const chat::Variant& variant_for(const Conversation& conversation) const {
    return chat::uses_tools(conversation) ? variants.back() : variants.front();
  }
};

ChatFormat::ChatFormat(const std::filesystem::path& model, const Tokenizer& tokenizer,
                       const std::filesystem::path& replacement) {
  auto parts = std::make_shared<Parts>();
  for (auto& renderer : chat::choose_renderers(model, tokenizer, replacement))
    parts->variants.emplace_back(tokenizer, std::move(renderer));
  parts_ = std::move(parts);
}

ChatPrompt ChatFormat::prompt(const Conversation& conversation, Size most_tokens) const {
  return parts_->variant_for(conversation).prompt(conversation, most_tokens);
}

std::vector<Transcript> ChatFormat::transcripts(const Conversation& conversation,
                                                Size first) const {
  return parts_->variant_for(conversation).transcripts(conversation, first);
}

std::string ChatFormat::name() const { return parts_->variants.front().renderer->name; }
bool ChatFormat::can_think() const { return parts_->variants.front().renderer->thinks; }

}  // namespace kogia
