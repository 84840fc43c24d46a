#include "text/chat/reply/call_parser.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "text/chat/constraints/call_grammar.h"
#include "text/chat/json_text.h"
#include "text/grammar/grammar.h"

namespace kogia::chat {
namespace {

std::string_view attribute_of(std::string_view tag, const std::string& name) {
  const std::size_t start = tag.find(' ' + name + "=\"");
  if (start == std::string_view::npos) return {};
  tag.remove_prefix(start + name.size() + 3);
  return tag.substr(0, tag.find('"'));
}

bool has_type(std::string_view json, const JsonTypes& types) {
  switch (json[0]) {
    case '"':
      return types.string;
    case 'n':
      return types.null;
    case 't':
    case 'f':
      return types.boolean;
    case '[':
      return types.array;
    case '{':
      return types.object;
    default:
      return types.number;
  }
}

// As the model marked it, unless the schema rules that out. A value without a mark is a string only
// if it is no other JSON that the schema allows.
std::string typed_value(const std::string& value, std::optional<bool> is_string, JsonTypes types) {
  if (is_string == true && types.string) return to_json(value);
  const std::optional<std::string> json = spaced_json(value);
  if (!json) return to_json(value);
  if (is_string != true && !types.string) return *json;
  if (is_string.has_value()) {
    types.null = true;  // the model means no value, not the word
  } else {
    types.string = false;  // quotes are part of the text
  }
  return has_type(*json, types) ? *json : to_json(value);
}

// An object of a name and arguments, or the start of one.
struct Wrapper {
  explicit Wrapper(std::string_view spaced) {
    const std::vector<JsonMember> members = members_of(spaced);
    plausible = members.size() <= 3;
    for (const auto& [key, value] : members) {
      if (key == "name" && value.starts_with('"')) {
        name = unquoted(value);
      } else if (key == "arguments" || key == "parameters") {
        plausible = plausible && !arguments;
        arguments = value.starts_with('"') ? unquoted(value) : std::string(value);
      } else {
        // With other members, its arguments are somewhere else, and a call would lack them.
        plausible = plausible && key == "type" && value == R"("function")";
      }
    }
  }

  std::optional<std::string> name;
  std::optional<std::string> arguments;
  bool plausible = true;
};

}  // namespace

std::string_view tool_name_in(const CallStyle& style, std::string_view word) {
  if (word.starts_with(style.name_prefix)) word.remove_prefix(style.name_prefix.size());
  const std::string_view start = word.substr(0, word.find_last_not_of("0123456789") + 1);
  if (style.number_mark.empty() || !start.ends_with(style.number_mark)) return word;
  return start.substr(0, start.size() - style.number_mark.size());
}

CallParser::CallParser(const ReplySyntax& syntax, std::string_view first_tag, bool bare)
    : syntax_(syntax),
      style_(*syntax.calls),
      name_(attribute_of(first_tag, "name")),
      bare_(bare),
      certain_(!bare),
      broken_(!first_tag.empty() && !first_tag.ends_with('>')) {}

bool CallParser::is_text(std::string_view tag) const {
  if (place_ != Place::value && !object_.quoted) return false;
  return !style_.elements || std::ranges::none_of(style_.elements->value_ends,
                                                  [&](auto end) { return tag.starts_with(end); });
}

void CallParser::open_argument(std::string_view tag) {
  text("\n");  // it ends the name
  Argument& argument = arguments_.emplace_back();
  place_ = Place::key;
  if (style_.name != CallStyle::Name::attribute) return;
  argument = {std::string(attribute_of(tag, "name")), attribute_of(tag, "string") == "true"};
  broken_ = broken_ || !tag.ends_with('>');
  place_ = Place::value;
}

// Only the closing tag may be missing. Without what comes between arguments, the tag that has come
// may as well be part of the value.
void CallParser::end_open_value() {
  std::string& value = arguments_.back().value;
  const std::size_t words_end = value.find_last_not_of(white_space) + 1;
  if (value.find(style_.elements->between, words_end) == std::string::npos) broken_ = true;
  if (value.ends_with('\n')) value.pop_back();
}

std::size_t CallParser::tag(std::string_view tag) {
  if (is_text(tag)) {
    if (place_ == Place::value) return text(tag);
    for (const char c : tag) object_.push(c);  // if its string is never closed, it was markup
    return tag.size();
  }
  const TagRole role = style_.role_of(tag);
  const Place before = std::exchange(place_, Place::outside);
  const bool awaits_value = before == Place::key || before == Place::before_value;
  if (awaits_value != (role == TagRole::key_close || role == TagRole::value_open)) {
    broken_ = true;
  } else if (awaits_value) {
    place_ = role == TagRole::key_close ? Place::before_value : Place::value;
  }
  if (before == Place::value && role != TagRole::value_close) end_open_value();
  // With no value to close, it shows that an earlier tag was part of one, which has been cut there.
  if (before != Place::value && role == TagRole::value_close) broken_ = true;
  if (role == TagRole::separator) text("\n");
  if (role == TagRole::key_open) open_argument(tag);
  closed_ = role == TagRole::call_close;
  const bool is_outside = opens_calls(role) || role == TagRole::block_close;
  ended_ = closed_ || is_outside;
  if (!is_outside) return tag.size();
  // Within a value, such a tag may as well be part of it, which would then be cut.
  broken_ = broken_ || before == Place::value || role == TagRole::block_open;
  return 0;
}

std::size_t CallParser::text(std::string_view text) {
  if (place_ == Place::key || place_ == Place::value) {
    (place_ == Place::key ? arguments_.back().key : arguments_.back().value) += text;
    return text.size();
  }
  std::size_t taken = 0;
  while (taken < text.size() && !ended_) {
    const char c = text[taken++];
    outside_ += c;
    object_.push(c);
    ended_ = object_.closed && style_.name == CallStyle::Name::member;
    if (!certain_ && object_.depth == 1 && c == '"' && !object_.quoted) judge_start();
  }
  return taken;
}

// Without tags, only its keys and its name tell a call from an answer in JSON, which must not be
// held back. A key or a value has just ended.
void CallParser::judge_start() {
  std::optional<std::string> start = spaced_object(object_.text + '}');
  if (!start) start = spaced_object(object_.text + R"(: "function"})");
  const Wrapper wrapper(start.value_or(""));
  const bool named = wrapper.name && syntax_.tools.contains(*wrapper.name);
  const bool awaits_name = object_.text.ends_with(R"("name")");
  ended_ = !start || !wrapper.plausible || (wrapper.name && !named && !awaits_name);
  certain_ = !ended_ && named && wrapper.arguments;
}

// Parts the text outside the arguments' elements. The rest may be in a code fence.
ToolCall CallParser::name_and_rest(std::string_view text) const {
  std::string_view name = name_;
  if (style_.name == CallStyle::Name::text) {
    text = trimmed_start(text, white_space);
    const std::size_t prefix = text.starts_with(style_.name_prefix) ? style_.name_prefix.size() : 0;
    const std::size_t start = text.find_first_not_of(white_space, prefix);
    const std::size_t end = std::min(text.find_first_of(" \t\r\n{", start), text.size());
    name = trimmed(tool_name_in(style_, text.substr(0, end)), white_space);
    text.remove_prefix(end);
  }
  text = trimmed(text, " \t\r\n`");
  if (text.starts_with("json")) text = trimmed_start(text.substr(4), white_space);
  return {.name = std::string(name), .arguments = std::string(text)};
}

std::string CallParser::typed_arguments(const Tool& tool) const {
  const nlohmann::ordered_json schema =
      ordered_value(tool.parameters.empty() ? "{}" : tool.parameters);
  const CallGrammar* const grammar = syntax_.call_grammar.get();
  // An enforced schema may allow the type of a value without a mark, but only its text as a string.
  const auto typed = [&](bool checks_each) {
    JsonObject object = JsonObject::spaced();
    for (const Argument& argument : arguments_) {
      const JsonTypes types = property_types(schema, argument.key);
      RawJson value{typed_value(argument.value, argument.is_string, types)};
      if (checks_each && types.string && !value.text.starts_with('"')) {
        std::string start = to_json(JsonObject(object).add(argument.key, value));
        if (&argument != &arguments_.back()) start.back() = ',';
        if (!grammar->admits_json(tool.name, start)) value.text = to_json(argument.value);
      }
      object.add(argument.key, value);
    }
    return to_json(object);
  };
  const std::string likeliest = typed(false);
  return grammar == nullptr || grammar->admits_json(tool.name, likeliest) ? likeliest : typed(true);
}

std::optional<ToolCall> CallParser::call() const {
  ToolCall call;
  if (style_.name != CallStyle::Name::member) {
    call = name_and_rest(object_.text);
  } else if (const std::optional<std::string> spaced = spaced_object(object_.text)) {
    const Wrapper wrapper(*spaced);
    if (!wrapper.plausible || (!certain_ && !style_.is_bare())) return std::nullopt;
    call = {.name = wrapper.name.value_or(""), .arguments = wrapper.arguments.value_or("{}")};
  }
  const auto tool = syntax_.tools.find(call.name);
  if (tool == syntax_.tools.end()) return std::nullopt;
  if (!style_.elements) {
    if (call.arguments.empty() && closed_) call.arguments = "{}";
    return spaced_object(call.arguments) ? std::optional(call) : std::nullopt;
  }
  if (!ended_ || broken_ || std::ranges::count(arguments_, "", &Argument::key) > 0)
    return std::nullopt;
  if (call.arguments.empty()) return ToolCall{"", call.name, typed_arguments(tool->second)};
  // V3.2 sometimes writes one JSON object in place of the elements.
  const std::optional<std::string> object = spaced_object(call.arguments);
  if (!object || !arguments_.empty()) return std::nullopt;
  return ToolCall{"", call.name, *object};
}

std::string CallParser::words() const {
  if (bare_) return outside_;
  if (style_.name == CallStyle::Name::member) return std::string(trimmed(outside_, white_space));
  const ToolCall call = name_and_rest(outside_);
  std::string words = call.name;
  for (const Argument& argument : arguments_) words += '\n' + argument.key + ": " + argument.value;
  return call.arguments.empty() ? words : words + '\n' + call.arguments;
}

}  // namespace kogia::chat
