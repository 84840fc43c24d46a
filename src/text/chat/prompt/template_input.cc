#include "text/chat/prompt/template_input.h"

#include <charconv>

#include "base/fail.h"
#include "text/chat/json_text.h"
#include "text/chat/prompt/renderer.h"
#include "text/chat/prompt/typescript_tools.h"

namespace kogia::chat {
namespace {

using Ordered = nlohmann::ordered_json;

constexpr std::string_view placeholder_mark = "\uFDD0";  // not a character, so no template has it
constexpr std::size_t most_template_variables = 1000;

Ordered role_value(ChatRole role) {
  return jinja::trusted_text(role == ChatRole::system      ? "system"
                             : role == ChatRole::assistant ? "assistant"
                             : role == ChatRole::tool      ? "tool"
                                                           : "user");
}

// An ordered object copies all its values when it grows.
Ordered object_with_room(std::size_t keys) {
  Ordered object = Ordered::object();
  object.get_ref<Ordered::object_t&>().reserve(keys);
  return object;
}

// The layout and the words are those of DeepSeek-V3.1's model card (MIT licence), on which that
// model was trained.
PromptText v31_tools(const std::vector<Tool>& tools) {
  PromptText out;
  out.markup("## Tools\nYou have access to the following tools:\n\n");
  for (const Tool& tool : tools) {
    if (tool.deferred) continue;
    out.markup("### ")
        .text(tool.name)
        .markup("\nDescription: ")
        .text(tool.description.value_or(""));
    out.markup("\n\nParameters: ")
        .text(tool.parameters.empty() ? "{}" : tool.parameters)
        .markup("\n\n");
  }
  out.markup(
      fmt::format("IMPORTANT: ALWAYS adhere to this exact format for tool use:\n"
                  "{}{}tool_call_name{}tool_call_arguments{}{{additional_tool_calls}}{}\n\nWhere:\n"
                  "- `tool_call_name` must be an exact match to one of the available tools\n"
                  "- `tool_call_arguments` must be valid JSON that strictly follows the tool's "
                  "Parameters Schema\n"
                  "- For multiple tool calls, chain them directly without separators or spaces",
                  v31_calls.open, v31_calls.before_name, v31_calls.after_name,
                  v31_calls.after_arguments, v31_calls.close));
  return out;
}

// For models with no published way to list them, such as V3 and R1.
PromptText listed_tools(const std::vector<Tool>& tools, const CallStyle& style) {
  PromptText out;
  out.markup("## Tools\n\nYou can call these tools:\n\n");
  for (const Tool& tool : tools) {
    if (!tool.deferred) out.text(function_object(tool)).markup("\n");
  }
  const std::array example = {ToolCall{"", "TOOL_NAME", R"({"PARAMETER": VALUE})"}};
  out.markup("\nTo call them, end your reply in exactly this form, with one or more calls:\n\n");
  out.append(calls_text(style, example, false));
  return out;
}

bool gets_v31_tools(const Conversation& conversation, const TemplateCaps& caps) {
  return !caps.lists_tools && !conversation.tools.empty() && caps.calls_as_content == &v31_calls;
}

// What the template would not tell the model.
PromptText system_additions(const Conversation& conversation, const TemplateCaps& caps) {
  PromptText out;
  if (!caps.lists_tools && !conversation.tools.empty()) {
    out = gets_v31_tools(conversation, caps)
              ? v31_tools(conversation.tools)
              : listed_tools(conversation.tools, *caps.calls_as_content);
    if (!caps.knows_tools) {
      out.markup(
          "\n\nYou will then be given the results. Once you have what you need, answer in words.");
    }
  }
  if (!conversation.response_schema.empty() && !caps.has_v41_layout) {
    out.markup(out.whole().empty() ? "" : "\n\n");
    out.markup("Answer with JSON alone, which must match this schema:\n")
        .text(conversation.response_schema);
  }
  return out;
}

}  // namespace

TemplateInput::TemplateInput(const Conversation& conversation, const TemplateCaps& caps)
    : caps_(caps) {
  const std::vector<JsonMember> extra = members_of(conversation.template_variables);
  if (extra.size() > most_template_variables)
    fail("there are over {} template variables", most_template_variables);
  variables = object_with_room(extra.size() + 8);
  for (const auto& [key, value] : extra) {
    if (key == "messages" || key == "tools" || key == "add_generation_prompt" ||
        key.ends_with("_token")) {
      fail("the template variable '{:.100}' is the chat format's own: leave it out", key);
    }
    variables[key] = ordered_value(value);
  }
  variables["messages"] = message_values(conversation);
  add_tools(conversation.tools);
  variables["add_generation_prompt"] = conversation.ending != Ending::closed;
  if (conversation.thinking) {
    for (const char* key : {"thinking", "enable_thinking"}) variables[key] = *conversation.thinking;
  }
  // The caller's variable stays, since a template may know levels that ReasoningEffort lacks.
  if (conversation.effort && variables["reasoning_effort"].is_null()) {
    variables["reasoning_effort"] = effort_names[static_cast<int>(*conversation.effort)];
  }
}

Ordered TemplateInput::tool_value(const Tool& tool) const {
  const JsonObject object =
      JsonObject::spaced().add("type", "function").add("function", RawJson{function_object(tool)});
  return ordered_value(to_json(object), caps_.sorts_tools ? KeyOrder::sorted : KeyOrder::given);
}

void TemplateInput::add_tools(const std::vector<Tool>& tools) {
  variables["tools"] = caps_.takes_no_tools ? Ordered() : Ordered::array();
  if (!caps_.knows_tools) return;
  for (const Tool& tool : tools) {
    if (!tool.deferred) variables["tools"].push_back(tool_value(tool));
  }
  if (caps_.sorts_tools) schema_order = KeyOrder::sorted;
  if (!caps_.takes_typescript || tools.empty()) return;
  if (std::optional<std::string> declarations = typescript_tools(tools)) {
    variables["tools_ts_str"] = std::move(*declarations);
    schema_order = KeyOrder::required_first;
  }
}

Ordered TemplateInput::placeholder(PromptText text) {
  kept_.push_back(std::move(text));
  return jinja::trusted_text(fmt::format("{0}{1}{0}", placeholder_mark, kept_.size() - 1));
}

Ordered TemplateInput::message_value(const Message& message) {
  Ordered value = object_with_room(4);
  value["role"] = role_value(message.role);
  value["content"] = message.content;
  if (!message.reasoning.empty()) value["reasoning_content"] = message.reasoning;
  if (message.role == ChatRole::tool) value["tool_call_id"] = message.tool_call_id;
  for (const Tool& tool : message.tools) value["tools"].push_back(tool_value(tool));
  if (caps_.calls_as_content != nullptr && !message.tool_calls.empty()) {
    value["content"] =
        placeholder(PromptText()
                        .text(message.content)
                        .append(calls_text(*caps_.calls_as_content, message.tool_calls,
                                           !message.content.empty())));
    return value;
  }
  for (const ToolCall& call : message.tool_calls) {
    Ordered arguments =
        caps_.wants_objects ? ordered_value(arguments_object(call)) : Ordered(call.arguments);
    value["tool_calls"].push_back(
        {{"id", call.id},
         {"type", "function"},
         {"function", {{"name", call.name}, {"arguments", std::move(arguments)}}}});
  }
  return value;
}

// Each call becomes a turn of its own, followed by its result, which is taken from `rest`.
void TemplateInput::add_call_by_call(const Message& caller, std::span<const Message>& rest,
                                     Ordered& values) {
  Message turn{ChatRole::assistant, caller.content, caller.reasoning};
  for (const ToolCall& call : caller.tool_calls) {
    turn.tool_calls = {call};
    values.push_back(message_value(std::exchange(turn, {ChatRole::assistant})));
    if (rest.empty() || rest[0].role != ChatRole::tool) continue;
    values.push_back(message_value(rest[0]));
    rest = rest.subspan(1);
  }
}

// Takes a run of results from `rest`. Many templates need the turns to alternate, so what else
// would be the user's joins them.
Ordered TemplateInput::results_value(std::span<const Message>& rest) {
  PromptText text;
  for (; !rest.empty() && rest[0].role != ChatRole::assistant; rest = rest.subspan(1)) {
    if (rest[0].role == ChatRole::system && caps_.keeps_system_in_place) break;
    text.markup(text.whole().empty() ? "" : "\n");
    if (rest[0].role == ChatRole::tool) {
      text.markup("<tool_response>\n").text(rest[0].content).markup("\n</tool_response>");
    } else {
      text.markup("\n").text(rest[0].content);
    }
  }
  Ordered value = message_value({.role = ChatRole::user});
  value["content"] = placeholder(std::move(text));
  return value;
}

Ordered TemplateInput::message_values(const Conversation& conversation) {
  std::span<const Message> rest = conversation.messages;
  const auto take = [&](ChatRole role) {
    const Message* first = !rest.empty() && rest[0].role == role ? rest.data() : nullptr;
    rest = rest.subspan(first != nullptr ? 1 : 0);
    return first;
  };
  Ordered values = Ordered::array();
  const PromptText additions = system_additions(conversation, caps_);
  if (!additions.whole().empty() || !caps_.shows_system) {
    PromptText first;
    const auto add = [&](const PromptText& more) {
      first.markup(first.whole().empty() || more.whole().empty() ? "" : "\n\n").append(more);
    };
    if (const Message* system = take(ChatRole::system)) first.text(system->content);
    // V3.1's blank line is there even after an empty system text.
    if (first.whole().empty() && gets_v31_tools(conversation, caps_)) {
      first.markup("\n\n").append(additions);
    } else {
      add(additions);
    }
    if (!first.whole().empty()) {
      const Message* user = caps_.shows_system ? nullptr : take(ChatRole::user);
      if (user != nullptr) add(PromptText().text(user->content));
      values.push_back(
          message_value({.role = caps_.shows_system ? ChatRole::system : ChatRole::user}));
      values[0]["content"] = placeholder(std::move(first));
    }
  }
  if (caps_.has_v41_layout && !conversation.response_schema.empty()) {
    const Message* system = take(ChatRole::system);
    values.push_back(message_value(system != nullptr ? *system : Message{ChatRole::system}));
    values[0]["response_format"] = ordered_value(v41_response_format(conversation));
  }
  while (!rest.empty()) {
    if (rest[0].role == ChatRole::tool && !caps_.knows_tools) {
      values.push_back(results_value(rest));
      continue;
    }
    const Message& message = *take(rest[0].role);
    if (message.tool_calls.size() > 1 && !caps_.takes_several_calls) {
      add_call_by_call(message, rest, values);
      continue;
    }
    values.push_back(message_value(message));
    if (message.role == ChatRole::system && values.size() > 1 && !caps_.keeps_system_in_place) {
      values.back()["role"] = role_value(ChatRole::user);
    }
  }
  return values;
}

PromptText TemplateInput::prompt(const std::vector<jinja::Piece>& pieces) const {
  PromptText out;
  std::vector<bool> placed(kept_.size());
  for (const jinja::Piece& piece : pieces) {
    if (!piece.trusted) {
      out.text(piece.text);
      continue;
    }
    std::string_view rest = piece.text;
    for (std::size_t mark = 0; (mark = rest.find(placeholder_mark)) != std::string_view::npos;) {
      out.markup(rest.substr(0, mark));
      rest.remove_prefix(mark + placeholder_mark.size());
      std::size_t number = kept_.size();
      rest.remove_prefix(std::from_chars(rest.data(), rest.data() + rest.size(), number).ptr -
                         rest.data());
      if (number >= kept_.size() || !rest.starts_with(placeholder_mark)) break;
      rest.remove_prefix(placeholder_mark.size());
      out.append(kept_[number]);
      placed[number] = true;
    }
    out.markup(rest);
  }
  if (std::find(placed.begin(), placed.end(), false) != placed.end()) {
    fail("the chat template leaves out the system's text or a tool call: give another template");
  }
  return out;
}

}  // namespace kogia::chat
