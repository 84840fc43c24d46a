// Reads the calls whose arguments are a JSON object, which is passed on as the model writes it.

#include "chat/call_reader.h"
#include "chat/json_text.h"

namespace kogia::chat {
namespace {

constexpr std::string_view call_end_tag = "</tool_call>";

// Follows an object to its end.
struct ObjectScanner {
  void push(char c) {
    // Models break lines inside strings.
    if (quoted && !escaped && static_cast<unsigned char>(c) < ' ') {
      const std::string escape = json_string({&c, 1});
      text.append(escape, 1, escape.size() - 2);
      return;
    }
    text += c;
    if (std::exchange(escaped, false)) return;
    escaped = quoted && c == '\\';
    quoted = quoted != (c == '"');
    if (!quoted) depth += c == '{' ? 1 : c == '}' ? -1 : 0;
  }

  std::string text;
  Size depth = 0;
  bool quoted = false;
  bool escaped = false;
};

class JsonCallReader : public CallReader {
 public:
  JsonCallReader(const ReplySyntax& syntax, ReplyEvents& events)
      : syntax_(syntax), events_(events), at_start_(!syntax.answer_begun) {}

  [[nodiscard]] std::vector<std::string_view> markers() const override {
    if (syntax_.calls == nullptr) return {};
    if (is(CallStyle::Kind::bare)) return {syntax_.calls->opener};
    if (is(CallStyle::Kind::tagged)) return {syntax_.calls->opener, call_end_tag};
    return {calls_begin, call_begin, call_separator, v31_calls.after_arguments, v31_calls.close};
  }

  void marker(std::string_view marker) override {
    if (is(CallStyle::Kind::bare)) {
      if (at_start_) state_ = State::head;
      return text(marker);
    }
    const bool in_object = state_ == State::wrapper || state_ == State::arguments;
    if (is(CallStyle::Kind::tagged) && in_object && object_.quoted) return text(marker);
    if (marker == call_separator && state_ == State::head) return text("\n");
    if (state_ == State::head && is(CallStyle::Kind::marked) && start_marked()) {
      events_.arguments("{}");
      events_.end_call();
      state_ = State::outside;
    }
    finish(false);
    events_.markup();
    const bool opens = is(CallStyle::Kind::tagged) ? marker != call_end_tag : marker == call_begin;
    state_ = opens ? State::head : State::outside;
  }

  void text(std::string_view text) override {
    at_start_ = false;
    while (state_ != State::outside && !text.empty()) {
      if (read(text[0])) text.remove_prefix(1);
    }
    if (state_ == State::arguments) pass_arguments();
    events_.content(text);
  }

  void finish(bool cut_short) override {
    if (!cut_short && state_ == State::head && is(CallStyle::Kind::marked)) {
      if (start_marked()) events_.arguments("{");
    } else if (state_ == State::wrapper && (!cut_short || may_be_answer())) {
      end_wrapper();
    }
    events_.abandon_call();
    head_.clear();
  }

  [[nodiscard]] bool in_call() const override { return state_ != State::outside; }

 private:
  enum class State : std::uint8_t {
    outside,
    head,     // before the first brace
    wrapper,  // in an object of name and arguments
    arguments,
    tail,  // after them, up to the next marker
  };

  [[nodiscard]] bool is(CallStyle::Kind kind) const { return syntax_.calls->kind == kind; }

  // False if it is left for the next state.
  bool read(char c) {
    if (state_ == State::tail) return true;
    if (state_ == State::head) return read_head(c);
    const Size before = object_.depth;
    object_.push(c);
    if (state_ == State::arguments) {
      if (object_.depth < arguments_depth_) end_arguments();
    } else if (object_.depth == 0) {
      end_wrapper();
    } else if (may_be_answer() && c == '"' && !object_.quoted && ++strings_ == 2) {
      const std::string start = spaced_object(object_.text + '}').value_or("");
      if (!called_tool(start)) end_wrapper();
    } else if (before == 1 && object_.depth == 2 && !std::exchange(nested_, true)) {
      // The usual order lets the arguments stream. Any other is read when the wrapper ends.
      const std::string start = spaced_object(object_.text + "}}").value_or("");
      if (!start.empty() && is_arguments(members_of(start).back().key) && start_wrapped(start)) {
        start_arguments(object_.text.size() - 1, 2);
      }
    }
    return true;
  }

  bool read_head(char c) {
    if (c != '{' &&
        (is(CallStyle::Kind::marked) || white_space.find(c) != std::string_view::npos)) {
      head_ += c;
      return true;
    }
    object_ = {};
    nested_ = false;
    state_ = c == '{' ? State::wrapper : State::outside;
    if (is(CallStyle::Kind::marked)) {
      if (start_marked()) start_arguments(0, 1);
    }
    return false;
  }

  // The separator has become a line break. V3 has the word "function" before it. Only a code fence
  // may follow the name: anything else is arguments that are no object, and the result is false.
  bool start_marked() {
    std::string_view name = trimmed_start(head_, white_space);
    if (syntax_.calls == &v3_calls && name.starts_with("function\n")) {
      name = trimmed_start(name.substr(name.find('\n')), white_space);
    }
    const std::size_t end = std::min(name.find_first_of(white_space), name.size());
    events_.start_call(name.substr(0, end));
    std::string_view rest = trimmed_start(name.substr(end), " \t\r\n`");
    if (rest.starts_with("json")) rest.remove_prefix(4);
    if (trimmed_start(rest, " \t\r\n`").empty()) return true;
    events_.arguments("{");  // so that no client takes it for a call without arguments
    events_.abandon_call();
    state_ = State::tail;
    return false;
  }

  static bool is_arguments(std::string_view key) {
    return key == "arguments" || key == "parameters";
  }

  // Without tags, only the name, which is the second string, tells a call from an answer in JSON.
  [[nodiscard]] bool may_be_answer() const { return is(CallStyle::Kind::bare) && strings_ < 2; }

  [[nodiscard]] std::optional<std::string> called_tool(std::string_view wrapper) const {
    const std::string_view name = member_named(wrapper, "name");
    if (!name.starts_with('"')) return std::nullopt;
    if (is(CallStyle::Kind::bare) && !syntax_.tools.contains(unquoted(name))) return std::nullopt;
    return unquoted(name);
  }

  bool start_wrapped(std::string_view wrapper) {
    const std::optional<std::string> name = called_tool(wrapper);
    if (name) events_.start_call(*name);
    return name.has_value();
  }

  void start_arguments(std::size_t start, Size depth) {
    state_ = State::arguments;
    passed_ = start;
    arguments_depth_ = depth;
  }

  void pass_arguments() {
    events_.arguments(std::string_view(object_.text).substr(passed_));
    passed_ = object_.text.size();
  }

  void end_arguments() {
    pass_arguments();
    events_.end_call();
    state_ = State::tail;
  }

  void end_wrapper() {
    state_ = State::outside;
    const std::string wrapper = spaced_object(object_.text).value_or("");
    const std::vector<JsonMember> members = members_of(wrapper);
    // With other members, its arguments are somewhere else, and a call would lack them.
    std::optional<std::string> arguments;
    if (members.size() == 1) arguments = "{}";
    for (const auto& [key, value] : members) {
      if (is_arguments(key))
        arguments = value.starts_with('"') ? unquoted(value) : std::string(value);
    }
    if (!arguments || !start_wrapped(wrapper)) return events_.content(object_.text);
    events_.arguments(*arguments);
    events_.end_call();
  }

  const ReplySyntax& syntax_;
  ReplyEvents& events_;
  bool at_start_;
  State state_ = State::outside;
  std::string head_;
  ObjectScanner object_;
  bool nested_ = false;     // the wrapper has had an object in it
  int strings_ = 0;         // that have ended in a bare wrapper, up to its name
  std::size_t passed_ = 0;  // of the object's text
  Size arguments_depth_ = 0;
};

}  // namespace

std::unique_ptr<CallReader> json_call_reader(const ReplySyntax& syntax, ReplyEvents& events) {
  return std::make_unique<JsonCallReader>(syntax, events);
}

}  // namespace kogia::chat
