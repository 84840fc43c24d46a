// A Jinja chat template. What it does with system texts, tools and calls is learnt by trying it.

#include <algorithm>

#include "kogia/error.h"
#include "text/chat/json_text.h"
#include "text/chat/prompt/renderer.h"
#include "text/chat/prompt/template_input.h"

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

// The source with each `generation` block between two NULs. Empty if it has none.
std::string with_blocks_marked(std::string_view source) {
  constexpr std::string_view tag = "generation";
  std::string marked;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = source.find(tag, at)) != std::string_view::npos;
       at += tag.size()) {
    const bool ends = source.substr(0, at).ends_with("end");
    const std::size_t start = at - (ends ? 3 : 0);
    if (!trimmed(source.substr(0, start), " \t\r\n-+").ends_with("{%")) continue;
    marked.append(source, done, start - done);
    marked += ends ? R"(endset %}{{ "\x00" ~ kogia_block ~ "\x00" }}{% if true %}{% endif)"
                   : "set kogia_block";
    done = at + tag.size();
  }
  return marked.empty() ? marked : marked.append(source, done);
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
    caps_.takes_no_tools = !tried({.messages = {user}}).empty();
    // An error in so plain a conversation is the template's, and is reported at once.
    const Message answer{ChatRole::assistant, std::string(probe_word)};
    const std::string transcript =
        written({.messages = {user, answer}, .ending = Ending::closed}).text.whole();
    leaves_turns_open_ = trimmed(transcript, white_space).ends_with(probe_word);
    find_end(leaves_turns_open_ ? tried({.messages = {user, answer, user}}) : transcript,
             probe_word, tokenizer);
    find_lead(tried({.messages = {user}}), transcript);
    find_learned(with_blocks_marked(source), {user, answer}, tokenizer);
    has_switch_ = tried({.messages = {user}, .thinking = true}) !=
                  tried({.messages = {user}, .thinking = false});
    caps_.shows_system = holds(
        tried({.messages = {{.role = ChatRole::system, .content = std::string(probe_word)}, user}}),
        probe_word);
    const std::string later = tried({.messages = {user,
                                                  {ChatRole::assistant, "kogia_answer"},
                                                  {ChatRole::system, std::string(probe_word)}}});
    caps_.keeps_system_in_place =
        later.find(probe_word, later.find("kogia_answer")) != std::string::npos;
    const bool lists_tools =
        holds(tried({.messages = {user}, .tools = {probe_tool()}}), probe_word);
    if (holds(source, v3_calls.open)) {
      calls = caps_.calls_as_content = holds(source, "```json") ? &v3_calls : &v31_calls;
      caps_.lists_tools = lists_tools;
    } else if (lists_tools) {
      find_calls(user, tokenizer);
    } else {
      calls = caps_.calls_as_content = &qwen_calls;
      caps_.lists_tools = caps_.knows_tools = false;
    }
    pads_thinking =
        calls == nullptr || calls == &v3_calls || calls->name == CallStyle::Name::member;
    caps_.sorts_tools = calls == &kimi_calls;
    caps_.takes_typescript = holds(source, "tools_ts_str");
    if (calls == &v41_calls) find_v41_layout(user);
    find_efforts(user);
  }

  [[nodiscard]] Rendering render(const Conversation& conversation) const override {
    Rendering rendering = written(conversation);
    PromptText& text = rendering.text;
    if (!thinks || conversation.ending == Ending::closed) return rendering;
    const bool wanted = conversation.thinking.value_or(true);
    if (text.ends_with_markup(think_close)) return rendering;
    const bool opened = text.ends_with_markup(think_open);
    if (wanted) {
      rendering.opening = opened ? Opening::thinking : Opening::either;
    } else if (opened || !has_switch_) {
      // R1 has no switch, but this is how it skips its thinking. R1-0528 writes the tag itself.
      if (!opened) text.markup(think_open).markup(pads_thinking ? "\n" : "");
      text.markup(pads_thinking ? "\n</think>\n\n" : think_close);
    }
    return rendering;
  }

 private:
  static Tool probe_tool() {
    return {
        std::string(probe_word), "A tool",
        R"({"type": "object", "properties": {"a": {"type": "string", "description": "A"}}, "required": []})"};
  }

  static ToolCall probe_call() { return {"abcdefghi", std::string(probe_word), R"({"a": "b"})"}; }
  static Message caller_of(const ToolCall& call) {
    return {.role = ChatRole::assistant, .tool_calls = {call}};
  }
  static Message result_of(const ToolCall& call) {
    return {.role = ChatRole::tool, .content = "c", .tool_call_id = call.id};
  }

  [[nodiscard]] Rendering written(const Conversation& conversation) const {
    return written(conversation, template_);
  }

  [[nodiscard]] Rendering written(const Conversation& conversation,
                                  const jinja::Template& with) const {
    const TemplateInput input(conversation, caps_);
    std::vector<jinja::Piece> pieces = with.render(tokens_, input.variables);
    for (jinja::Piece& piece : pieces) {
      if (piece.trusted && groups_results_) mend_results(piece.text);
    }
    return {.text = input.prompt(pieces), .schema_order = input.schema_order};
  }

  // Empty if the template refuses.
  [[nodiscard]] std::string tried(const Conversation& conversation) const {
    try {
      return written(conversation).text.whole();
    } catch (const Error&) {
      return {};
    }
  }

  // A turn ends with the control token that follows the last `said` of the assistant's.
  void find_end(std::string_view transcript, std::string_view said, const Tokenizer& tokenizer) {
    const std::size_t start = transcript.rfind(said);
    if (start == std::string_view::npos) return;
    const std::vector<TokenId> ids =
        tokenizer.encode(trimmed_start(transcript.substr(start + said.size()), white_space));
    if (!ids.empty() && tokenizer.is_control(ids[0]) && std::ranges::count(end_ids, ids[0]) == 0)
      end_ids.push_back(ids[0]);
  }

  // What the history has between the opening of a turn and its answer, the model writes itself.
  void find_lead(std::string_view opening, std::string_view transcript) {
    const std::size_t answer = transcript.rfind(probe_word);
    if (answer == std::string_view::npos || !transcript.substr(0, answer).starts_with(opening))
      return;
    const std::string_view lead = transcript.substr(opening.size(), answer - opening.size());
    (trimmed(lead, white_space).empty() ? answer_lead : before_answer) = lead;
  }

  void find_learned(const std::string& marked, std::vector<Message> turn,
                    const Tokenizer& tokenizer) {
    if (marked.empty() || end_ids.empty()) return;
    const std::string text = written({.messages = std::move(turn), .ending = Ending::closed},
                                     jinja::Template(marked, "the chat template"))
                                 .text.whole();
    const std::size_t answer = text.rfind(probe_word);
    const std::size_t open = text.rfind('\0', answer);
    const std::size_t close = text.find('\0', answer);
    if (open == std::string::npos || close == std::string::npos) return;
    const auto lead = static_cast<Size>(answer - open - 1);
    learned_of_opening = lead - std::ssize(answer_lead) - std::ssize(before_answer);
    const std::string_view end = tokenizer.bytes(end_ids[0]);
    if (const std::size_t at = text.find(end, answer); at < close)
      learned_after_end = static_cast<Size>(close - at - end.size());
  }

  void find_calls(const Message& user, const Tokenizer& tokenizer) {
    for (const bool objects : {true, false}) {
      caps_.wants_objects = objects;
      for (const CallStyle* style : call_styles) {
        if (calls == nullptr) try_calls(*style, user, tokenizer);
      }
      if (calls != nullptr) return;
    }
    find_calls_error(user);
  }

  // The first error counts, unless the template can write a call from its arguments' text.
  void find_calls_error(const Message& user) {
    const ToolCall call = probe_call();
    const Conversation turn{.messages = {user, caller_of(call), result_of(call)},
                            .tools = {probe_tool()}};
    if (!tried(turn).empty()) return;
    caps_.wants_objects = true;
    try {
      static_cast<void>(written(turn));
    } catch (const Error& error) {
      calls_error = error.what();
    }
  }

  void try_calls(const CallStyle& style, const Message& user, const Tokenizer& tokenizer) {
    ToolCall call = probe_call();
    if (!style.number_mark.empty()) call.id = numbered_id(style, call, 0);
    Message caller = caller_of(call);
    const Message result = result_of(call);
    const std::string text = tried({.messages = {user, caller, result}, .tools = {probe_tool()}});
    const std::string expected = calls_text(style, caller.tool_calls, false).whole();
    // A bare call is the whole turn, so no tag of the template's may lead up to it.
    if (!holds(text, style.is_bare() ? "\n\n" + expected : expected)) return;
    calls = &style;
    if (leaves_turns_open_) find_end(text, expected, tokenizer);
    if (!style.number_mark.empty()) {
      // Kimi K2's first template makes its own ids for calls, but shows those of the results.
      ToolCall later = call;
      later.id = numbered_id(style, call, 1);
      numbers_each_turn =
          !holds(tried({.messages = {user, caller, result, caller_of(later), result_of(later)}}),
                 later.id + std::string(style.after_name));
    }
    caller.tool_calls.push_back(call);
    caps_.takes_several_calls =
        !style.is_bare() &&
        !tried({.messages = {user, caller, result, result}, .tools = {probe_tool()}}).empty();
  }

  // Some templates have V4.1's calls in V4's layout.
  void find_v41_layout(const Message& user) {
    caps_.has_v41_layout = true;
    const std::string text =
        tried({.messages = {user, {.role = ChatRole::system, .tools = {probe_tool()}}},
               .response_schema = R"({"title": "kogia_schema"})"});
    caps_.has_v41_layout = holds(text, probe_word) && holds(text, "kogia_schema");
    if (caps_.has_v41_layout) take_v41_layout();
  }

  // GLM-5.2's takes any effort but `high` for `max`, even a lower one.
  void find_efforts(const Message& user) {
    const auto with = [&](ReasoningEffort effort) {
      return tried({.messages = {user}, .thinking = true, .effort = effort});
    };
    const std::string most = with(ReasoningEffort::max);
    const std::string high = with(ReasoningEffort::high);
    if (high == most || high.empty()) return;
    if (with(ReasoningEffort::low) != most) return;
    read_as(ReasoningEffort::high, {ReasoningEffort::low, ReasoningEffort::medium});
  }

  jinja::Template template_;
  nlohmann::ordered_json tokens_;
  bool groups_results_;
  bool leaves_turns_open_ = false;  // GLM's end only where the next one begins
  bool has_switch_ = false;         // of thinking
  TemplateCaps caps_;
};

}  // namespace

std::unique_ptr<Renderer> template_renderer(std::string_view source,
                                            const std::map<std::string, std::string>& tokens,
                                            const Tokenizer& tokenizer, const std::string& origin) {
  return std::make_unique<TemplateRenderer>(source, tokens, tokenizer, origin);
}

}  // namespace kogia::chat
