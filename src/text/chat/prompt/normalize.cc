#include "text/chat/prompt/normalize.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "base/fail.h"
#include "text/chat/json_text.h"
#include "text/utf8.h"

namespace kogia::chat {
namespace {

constexpr std::size_t longest_tool_name = 256;

void check_text(std::string_view text, std::string_view what) {
  try {
    require_utf8(text);
  } catch (const Error& error) {
    fail("{}: {}", what, error.what());
  }
}

void respace_object(std::string& text, std::string_view what) {
  std::optional<std::string> spaced = spaced_object(text);
  if (!spaced) fail("{} must be a JSON object, nested at most {} levels deep", what, deepest_json);
  text = std::move(*spaced);
}

void normalize_tool(Tool& tool, const Renderer& format) {
  check_text(tool.name, "a tool's name");
  // The markup of a call could not hold these.
  const bool plain = std::none_of(tool.name.begin(), tool.name.end(), [](unsigned char c) {
    return c <= ' ' || std::string_view("\"\\<>{}").find(c) != std::string_view::npos;
  });
  if (!plain || tool.name.empty() || tool.name.size() > longest_tool_name) {
    fail("the tool name {:.100} must have 1 to {} bytes, and no space or any of \"\\<>{{}}",
         to_json(tool.name), longest_tool_name);
  }
  if (tool.description) check_text(*tool.description, "the description of " + tool.name);
  if (!tool.parameters.empty()) respace_object(tool.parameters, "the parameters of " + tool.name);
  if (!format.has_v41_layout) return;
  if (!tool.description) tool.description = "";
  if (tool.parameters.empty()) tool.parameters = "{}";
}

// Some clients put the reasoning that they were given back into the content, between tags.
void lift_reasoning(Message& message) {
  std::string& content = message.content;
  const std::size_t open = content.find_first_not_of(white_space);
  if (open == std::string::npos || content.compare(open, think_open.size(), think_open) != 0)
    return;
  const std::size_t close = content.find(think_close);
  if (close == std::string::npos) return;
  const std::size_t start = open + think_open.size();
  if (message.reasoning.empty()) message.reasoning = content.substr(start, close - start);
  content.erase(0, content.find_first_not_of('\n', close + think_close.size()));
}

void normalize_message(Message& message, const Renderer& format, bool is_prefill) {
  check_text(message.content, "its content");
  check_text(message.reasoning, "its reasoning");
  for (Tool& tool : message.tools) normalize_tool(tool, format);
  for (ToolCall& call : message.tool_calls) {
    check_text(call.name, "a call's name");
    check_text(call.arguments, "a call's arguments");
    if (call.arguments.empty()) call.arguments = "{}";
  }
  const bool assistant = message.role == ChatRole::assistant;
  if (!assistant && !message.tool_calls.empty()) fail("only the assistant calls tools");
  if (!format.has_v4_roles && !message.task.empty()) fail("only V4's encoder takes a task");
  if (format.has_v41_layout && message.role == ChatRole::developer) message.role = ChatRole::system;
  if (!message.tools.empty()) {
    if (!format.has_v4_roles && !format.has_v41_layout)
      fail("only V4's encoder and V4.1 take tools in a later message");
    if (message.role != (format.has_v41_layout ? ChatRole::system : ChatRole::developer))
      fail("only a developer's message has tools of its own, or in V4.1 the system's");
  } else if (message.role == ChatRole::developer ||
             (message.role == ChatRole::reminder && !format.has_v4_roles)) {
    message.role = ChatRole::system;
  }
  if (assistant && message.content.starts_with(format.answer_lead))
    message.content.erase(0, format.answer_lead.size());
  if (assistant && format.thinks && !is_prefill) lift_reasoning(message);
}

// No format has a place for a speaker's name, so it starts the text, as in a script.
void write_name(Message& message) {
  check_text(message.name, "its name");
  const std::string label = message.name + ": ";
  if (!message.name.empty() && message.role != ChatRole::tool && !message.content.empty() &&
      !message.content.starts_with(label)) {
    message.content.insert(0, label);
  }
}

// Clients split one turn over several messages, but models are trained on turns that alternate.
// The assistant's parts were written in one go, so nothing comes between them but before a name.
std::vector<Message> with_turns_joined(std::vector<Message> messages) {
  std::vector<Message> turns;
  for (Message& message : messages) {
    Message* const last = turns.empty() ? nullptr : &turns.back();
    const bool goes_on = last != nullptr && last->role == message.role && last->task.empty();
    if (goes_on && message.role == ChatRole::user) {
      append_text(last->content, message.content);
      last->task = message.task;
    } else if (goes_on && message.role == ChatRole::assistant) {
      last->reasoning += message.reasoning;
      append_text(last->content, message.content, message.name.empty() ? "" : "\n\n");
      last->task = message.task;
      std::ranges::move(message.tool_calls, std::back_inserter(last->tool_calls));
    } else {
      turns.push_back(std::move(message));
    }
  }
  return turns;
}

void order_results(std::vector<Message>& messages) {
  std::unordered_map<std::string, std::size_t> places;  // of the last calls
  for (auto next = messages.begin(); next != messages.end();) {
    if (next->role == ChatRole::assistant) {
      places = decltype(places)();  // clear() would take time for each bucket
      for (const ToolCall& call : next->tool_calls) places.emplace(call.id, places.size());
    }
    const auto end = std::find_if(next, messages.end(),
                                  [](const Message& m) { return m.role != ChatRole::tool; });
    std::stable_sort(next, end, [&](const Message& a, const Message& b) {
      return places[a.tool_call_id] < places[b.tool_call_id];
    });
    next = std::max(end, next + 1);
  }
}

// Templates move a later system message to the front, or drop it, and a new user's turn would drop
// the reasoning before it. Either would lose the cache, so it joins the message before it.
// After results it stays the system's, since a model must not take it for a tool's words.
std::vector<Message> with_systems_placed(std::vector<Message> messages) {
  std::vector<Message> kept;
  for (Message& message : messages) {
    const bool system = message.role == ChatRole::system;
    const bool after_assistant = !kept.empty() && kept.back().role == ChatRole::assistant;
    const bool after_result = !kept.empty() && kept.back().role == ChatRole::tool;
    if (system && !kept.empty() && !after_assistant && (!after_result || message.content.empty())) {
      append_text(kept.back().content, message.content);
    } else {
      if (system && after_assistant) message.role = ChatRole::user;
      const bool parts_results =
          message.role == ChatRole::tool && kept.size() > 1 && kept.back().role == ChatRole::system;
      kept.insert(kept.end() - (parts_results ? 1 : 0), std::move(message));
    }
  }
  return kept;
}

// V4.1 has a marker for the system, so its messages stay where they are.
void place_v41_systems(std::vector<Message>& messages) {
  const auto is_blank = [](const Message& message) {
    return message.role == ChatRole::system && message.content.empty() && message.tools.empty();
  };
  if (!std::ranges::all_of(messages, is_blank)) std::erase_if(messages, is_blank);
}

// A model that numbers its calls must see its own ids again, in place of the client's. A result
// that names no call gets that of its place.
void number_calls(std::vector<Message>& messages, const Renderer& format) {
  std::size_t calls = 0;
  std::span<const ToolCall> last_calls;
  std::multimap<std::string, std::string> unanswered;  // their new ids, by the old
  std::size_t results = 0;
  for (Message& message : messages) {
    if (!message.tool_calls.empty()) {
      last_calls = message.tool_calls;
      unanswered.clear();
      results = 0;
      if (format.numbers_each_turn) calls = 0;
    }
    for (ToolCall& call : message.tool_calls)
      call.id = unanswered.emplace(call.id, numbered_id(*format.calls, call, calls++))->second;
    if (message.role != ChatRole::tool) continue;
    const auto answered = unanswered.lower_bound(message.tool_call_id);
    if (answered != unanswered.end() && answered->first == message.tool_call_id) {
      message.tool_call_id = unanswered.extract(answered).mapped();
    } else if (!last_calls.empty()) {
      message.tool_call_id = last_calls[std::min(results, last_calls.size() - 1)].id;
    }
    ++results;
  }
}

void check_tool_use(const Conversation& conversation, const Renderer& format) {
  const std::vector<const Tool*> tools = all_tools(conversation);
  if (format.calls == nullptr && uses_tools(conversation)) {
    if (!format.calls_error.empty())
      fail("{}; leave out the tools, or give another template", format.calls_error);
    fail(
        "this model's chat template lists tools, but writes no calls in a form that kogia reads "
        "(DeepSeek's, Kimi's, GLM-4.7's, Qwen3's or Llama 3's): leave out the tools, or give "
        "another template");
  }
  if (conversation.tool_choice == ToolChoice::required && tools.empty()) {
    fail("a tool call is required, but there are no tools");
  }
  std::map<std::string_view, std::string_view> schemas;
  for (const Tool& tool : conversation.tools) {
    if (schemas.emplace(tool.name, tool.parameters).first->second != tool.parameters)
      fail("two tools with other parameters are named {}: rename one", tool.name);
  }
  std::set<std::string_view> names;
  for (const Tool* tool : tools) names.insert(tool->name);
  const auto check_name = [&](const std::string& name) {
    if (!names.contains(name)) fail("the chosen tool '{:.100}' is not among the tools", name);
  };
  if (conversation.tool_choice == ToolChoice::named) check_name(conversation.named_tool);
  for (const std::string& name : conversation.allowed_tools) check_name(name);
}

// Clients of other servers switch thinking in this way, whatever the format. It has the last word.
void read_variables(Conversation& conversation) {
  std::string& variables = conversation.template_variables;
  if (variables.empty()) variables = "{}";
  respace_object(variables, "the template variables");
  for (const auto& [key, value] : members_of(variables)) {
    if ((key == "thinking" || key == "enable_thinking") && value != "null") {
      if (value != "true" && value != "false")
        fail("the template variable {} must be true or false", key);
      conversation.thinking = value == "true";
    }
    if (key != "reasoning_effort") continue;
    for (std::size_t i = 0; i < effort_names.size(); ++i) {
      if (value == to_json(effort_names[i])) conversation.effort = static_cast<ReasoningEffort>(i);
    }
  }
  if (conversation.effort && !conversation.thinking) conversation.thinking = true;
  if (conversation.thinking_budget.value_or(0) < 0) fail("the thinking budget cannot be negative");
  if (conversation.thinking_budget == 0) conversation.thinking = false;
}

}  // namespace

Conversation normalized(Conversation conversation, const Renderer& format) {
  std::vector<Message>& messages = conversation.messages;
  if (messages.empty()) fail("the conversation has no messages");
  // DeepSeek's encoders take the request's tools in the system prompt, and so some clients do.
  if (Message& first = messages[0]; first.role == ChatRole::system ||
                                    (first.role == ChatRole::developer && format.has_v41_layout)) {
    std::ranges::move(std::exchange(first.tools, {}), std::back_inserter(conversation.tools));
  }
  for (std::size_t i = 0; i < messages.size(); ++i) {
    try {
      const bool is_prefill = i + 1 == messages.size() && messages[i].role == ChatRole::assistant &&
                              conversation.ending == Ending::prefill;
      normalize_message(messages[i], format, is_prefill);
      if (!is_prefill) write_name(messages[i]);
    } catch (const Error& error) {
      fail("message {}: {}", i, error.what());
    }
  }
  if (format.has_v41_layout) {
    place_v41_systems(messages);
  } else {
    messages = with_systems_placed(std::move(messages));
  }
  messages = with_turns_joined(std::move(messages));
  order_results(messages);
  if (format.calls != nullptr && !format.calls->number_mark.empty()) number_calls(messages, format);
  if (messages.back().role != ChatRole::assistant) conversation.ending = Ending::reply;

  for (Tool& tool : conversation.tools) normalize_tool(tool, format);
  if (std::ranges::all_of(conversation.tools, &Tool::deferred)) {
    for (Tool& tool : conversation.tools) tool.deferred = false;  // the list tells how to call
  }
  check_tool_use(conversation, format);
  if (format.has_v41_layout && conversation.tool_choice == ToolChoice::none)
    conversation.tools.clear();
  if (conversation.response_format == ResponseFormat::json_schema) {
    respace_object(conversation.response_schema, "the response's schema");
  } else {
    const bool json = conversation.response_format == ResponseFormat::json_object;
    conversation.response_schema = json ? R"({"type": "object"})" : "";
  }
  read_variables(conversation);
  if (conversation.effort)
    conversation.effort = format.efforts.at(static_cast<int>(*conversation.effort));
  return conversation;
}

bool uses_tools(const Conversation& conversation) {
  return !conversation.tools.empty() ||
         std::ranges::any_of(conversation.messages, [](const Message& message) {
           return message.role == ChatRole::tool || !message.tool_calls.empty() ||
                  !message.tools.empty();
         });
}

std::vector<const Tool*> all_tools(const Conversation& conversation) {
  std::vector<const Tool*> tools;
  const auto add = [&](const std::vector<Tool>& more) {
    for (const Tool& tool : more) tools.push_back(&tool);
  };
  add(conversation.tools);
  for (const Message& message : conversation.messages) add(message.tools);
  return tools;
}

}  // namespace kogia::chat
