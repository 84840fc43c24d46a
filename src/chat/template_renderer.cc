// A Jinja chat template. What it does with system texts, tools and calls is learnt by trying it.

#include "chat/json_text.h"
#include "chat/renderer.h"
#include "chat/template_input.h"
#include "kogia/error.h"

namespace kogia::chat {
namespace {

constexpr std::string_view probe_word = "kogia_probe";

bool holds(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// V3's and R1's templates open only the first run of results, and close none that a user follows.
void mend_results(std::string& markup) {
  const auto put_between = [&](std::string_view left, std::string_view old, std::string_view right,
                               std::string_view mended) {
    const std::string broken = std::string(left).append(old).append(right);
    std::string whole;
    std::size_t done = 0;
    for (std::size_t at = 0; (at = markup.find(broken, done)) != std::string::npos;) {
      whole.append(markup, done, at + left.size() - done).append(mended);
      done = at + left.size() + old.size();
    }
    markup = whole.append(markup, done);
  };
  put_between("<｜end▁of▁sentence｜>", "\n", "<｜tool▁output▁begin｜>", "<｜tool▁outputs▁begin｜>");
  put_between("<｜tool▁output▁end｜>", "", "<｜User｜>", "<｜tool▁outputs▁end｜>");
}

class TemplateRenderer : public Renderer {
 public:
  TemplateRenderer(std::string_view source, const std::map<std::string, std::string>& tokens,
                   const Tokenizer& tokenizer, const std::string& origin)
      : template_(source, origin),
        tokens_(tokens),
        groups_results_(holds(source, "<｜tool▁outputs▁begin｜>")) {
    name = "Jinja template";
    thinks = holds(source, think_open) || holds(source, think_close);
    const Message user{.content = "Hi"};
    // An error in so plain a conversation is the template's, and is reported at once.
    find_end(
        written(
            {.messages = {user, {.role = ChatRole::assistant, .content = std::string(probe_word)}},
             .ending = Ending::closed})
            .whole(),
        tokenizer);
    habits_.shows_system = holds(
        tried({.messages = {{.role = ChatRole::system, .content = std::string(probe_word)}, user}}),
        probe_word);
    const std::string later = tried({.messages = {user,
                                                  {ChatRole::assistant, "kogia_answer"},
                                                  {ChatRole::system, std::string(probe_word)}}});
    habits_.keeps_system_in_place =
        later.find(probe_word, later.find("kogia_answer")) != std::string::npos;
    const bool lists_tools =
        holds(tried({.messages = {user}, .tools = {probe_tool()}}), probe_word);
    if (holds(source, calls_begin)) {
      calls = habits_.calls_as_content = holds(source, "```json") ? &v3_calls : &v31_calls;
      habits_.lists_tools = lists_tools;
    } else if (lists_tools) {
      find_calls(user);
    }
    pads_thinking =
        calls == nullptr || (calls->kind != CallStyle::Kind::dsml && calls != &v31_calls);
  }

  [[nodiscard]] Rendering render(const Conversation& conversation) const override {
    Rendering rendering{written(conversation)};
    PromptText& text = rendering.text;
    if (!thinks || conversation.ending == Ending::closed) return rendering;
    const bool wanted = conversation.thinking.value_or(true);
    if (!text.ends_with_markup(think_open)) {
      if (wanted && !text.ends_with_markup(think_close)) rendering.opening = Opening::either;
    } else if (wanted) {
      rendering.opening = Opening::thinking;
    } else {
      text.markup("\n</think>\n\n");  // R1 has no switch, but this is how it skips its thinking
    }
    return rendering;
  }

 private:
  static Tool probe_tool() {
    return {
        std::string(probe_word), "A tool",
        R"({"type": "object", "properties": {"a": {"type": "string", "description": "A"}}, "required": []})"};
  }

  [[nodiscard]] PromptText written(const Conversation& conversation) const {
    const TemplateInput input(conversation, habits_);
    std::vector<jinja::Piece> pieces = template_.render(tokens_, input.variables);
    for (jinja::Piece& piece : pieces) {
      if (piece.trusted && groups_results_) mend_results(piece.text);
    }
    return input.prompt(pieces);
  }

  // Empty if the template refuses.
  [[nodiscard]] std::string tried(const Conversation& conversation) const {
    try {
      return written(conversation).whole();
    } catch (const Error&) {
      return {};
    }
  }

  // A turn ends with the control token that follows an answer.
  void find_end(std::string_view transcript, const Tokenizer& tokenizer) {
    const std::size_t answer = transcript.rfind(probe_word);
    if (answer == std::string_view::npos) return;
    const std::size_t after = transcript.find_first_not_of(white_space, answer + probe_word.size());
    if (after == std::string_view::npos) return;
    const std::vector<TokenId> ids = tokenizer.encode(transcript.substr(after));
    if (!ids.empty() && tokenizer.is_control(ids[0])) end_ids = {ids[0]};
  }

  void find_calls(const Message& user) {
    const Message caller{.role = ChatRole::assistant,
                         .tool_calls = {{"abcdefghi", std::string(probe_word), R"({"a": "b"})"}}};
    const Message result{.role = ChatRole::tool, .content = "c", .tool_call_id = "abcdefghi"};
    for (const bool objects : {true, false}) {
      habits_.wants_objects = objects;
      const std::string text = tried({.messages = {user, caller, result}, .tools = {probe_tool()}});
      for (const CallStyle* style : {&v4_calls, &v32_calls, &qwen_calls, &llama_calls}) {
        const std::string expected =
            calls_text(*style, caller.tool_calls).whole().substr(style->gap.size());
        // A bare call is the whole turn, so no tag of the template's may lead up to it.
        if (holds(text, style->kind == CallStyle::Kind::bare ? "\n\n" + expected : expected)) {
          calls = style;
          return;
        }
      }
    }
  }

  jinja::Template template_;
  nlohmann::ordered_json tokens_;
  bool groups_results_;
  TemplateHabits habits_;
};

}  // namespace

std::unique_ptr<Renderer> template_renderer(std::string_view source,
                                            const std::map<std::string, std::string>& tokens,
                                            const Tokenizer& tokenizer, const std::string& origin) {
  return std::make_unique<TemplateRenderer>(source, tokens, tokenizer, origin);
}

}  // namespace kogia::chat
